import os
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import qadv_qiskit as qa
from tests import loopback

settings.register_profile(
    "quick",
    max_examples=25,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
os.environ.setdefault("MPLBACKEND", "Agg")


def pytest_configure(config):
    """The Toolbox writes ~/.art/config.json on its first import. Do that before workers race to."""
    starts_workers = config.getoption("numprocesses", 0) and not hasattr(config, "workerinput")
    if starts_workers and find_spec("art"):
        import_module("art")


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No network, no account, no user's journal, and an empty working folder."""
    loopback.guard(monkeypatch.setattr)
    for name in list(os.environ):
        if name.startswith("QISKIT_IBM") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("QADV_JOURNAL", str(tmp_path / "journal.sqlite"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(scope="session")
def data_folder():
    """Finds a data set under QADV_DATA_DIR, or skips the test."""

    def find(name):
        root = os.environ.get("QADV_DATA_DIR")
        if not root or not (Path(root) / name).is_dir():
            pytest.skip(f"QADV_DATA_DIR does not name a folder that holds {name}/")
        return Path(root) / name

    return find


@pytest.fixture(scope="session")
def digits():
    return qa.load_dataset("digits", classes=(0, 1))


@pytest.fixture(scope="session")
def digits_clf(digits):
    return qa.QuantumClassifier(4, reps=3, random_state=0).fit(*digits[:2])


@pytest.fixture(scope="session")
def mnist(data_folder):
    return qa.load_dataset("mnist", classes=(0, 1), data_dir=data_folder("mnist").parent)


@pytest.fixture(scope="session")
def mnist_clf(mnist):
    return qa.QuantumClassifier(num_qubits=8, reps=10, random_state=0).fit(*mnist[:2])
