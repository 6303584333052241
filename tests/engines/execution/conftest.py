import multiprocessing
import os

import pytest
from qiskit_ibm_runtime.accounts import management
from urllib3.util.retry import Retry

from tests.engines.execution.stand_in import StandIn


@pytest.fixture
def server(monkeypatch, tmp_path):
    stand_in = StandIn()
    private = {"HOME": str(tmp_path), "IBM_CREDENTIALS_FILE": os.devnull}
    for name, value in (stand_in.environment | private).items():
        monkeypatch.setenv(name, value)
    accounts = str(tmp_path / "accounts.json")
    monkeypatch.setattr(management, "_DEFAULT_ACCOUNT_CONFIG_JSON_FILE", accounts)
    monkeypatch.setattr(Retry, "sleep", lambda *args: None)
    yield stand_in
    stand_in.shutdown()
    stand_in.server_close()


@pytest.fixture
def rerun(monkeypatch):
    """A function after which this process stands for a new run of a script."""

    def start():
        monkeypatch.setattr(multiprocessing.current_process(), "authkey", os.urandom(32))

    return start
