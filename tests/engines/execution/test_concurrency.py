"""Processes and workers that share a journal send no work twice, and keep to one cap."""

import os
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Lock

import numpy as np
import pytest

import qadv_qiskit as qa
from tests.engines.execution import scripts
from tests.engines.execution.stand_in import COMPLETED, QUEUED, SYSTEM_ERROR, USER_ERROR
from tests.engines.execution.test_recovery import SETTINGS, assert_nothing_twice
from tests.engines.execution.test_service import MODEL, X

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
TOGETHER = f"""
import os, pathlib, time

engine = qa.load_engine("ibm", **{SETTINGS})
pathlib.Path(f"ready-{{os.getpid()}}").touch()
while len(list(pathlib.Path().glob("ready-*"))) < 2:
    time.sleep(0.01)
print(qa.input_gradient(MODEL, {X.tolist()}, engine).values)
"""


def test_of_two_processes_that_start_the_same_work_one_submits(server):
    def interfere(method, path, reply):
        if (method, path) == ("POST", "/jobs"):
            time.sleep(0.3)
        if list(Path().glob("ready-*")):  # the second finds another device the least busy
            server.queues["ibm_small"] = 99

    server.interfere = interfere
    scripts.write(TOGETHER)
    children = [scripts.start(stdout=subprocess.PIPE) for _ in range(2)]
    first, second = (child.communicate(timeout=120)[0] for child in children)
    assert first and first == second and len(server.jobs) == 2


def test_threads_of_one_script_each_take_their_own_samples(server):
    engines = [qa.load_engine("ibm", **SETTINGS) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda engine: qa.input_gradient(MODEL, X, engine), engines))
    assert len({gradient.values.tobytes() for gradient in found}) == 3 and len(server.jobs) == 6


KILLED_WORKER = f"""
import multiprocessing, pathlib, time


def work():
    loopback.guard()
    return qa.input_gradient(MODEL, {X.tolist()}, qa.load_engine("ibm", **{SETTINGS}))


if __name__ == "__main__":
    worker = multiprocessing.Process(target=work)
    worker.start()
    while not pathlib.Path("polled").exists():
        time.sleep(0.01)
    worker.kill()
    worker.join()
    pathlib.Path("killed").touch()
    assert work().usage.reused_jobs == 2
"""


def test_a_script_picks_up_the_jobs_of_its_killed_worker(server):
    def fate(job):
        Path("polled").touch()
        return COMPLETED if Path("killed").exists() else QUEUED

    server.fate = fate
    scripts.write(KILLED_WORKER)
    assert scripts.start().wait(120) == 0
    assert_nothing_twice(server)


FOLDS = """
from joblib import Parallel, delayed


def fold(number):
    loopback.guard()
    rows = np.random.default_rng(number).normal(size=(1 + number % 3, 4))
    try:
        qa.input_gradient(MODEL, rows, qa.load_engine("ibm"))
    except (qa.errors.JobError, qa.errors.BudgetError):
        pass


if __name__ == "__main__":
    import qiskit_ibm_runtime.executor_estimator  # once, for workers that fork

    Parallel(2, backend="multiprocessing")(delayed(fold)(number) for number in range(8))
"""
PROFILE = "[ibm]\nshots = 64\nresilience = 0\njob_per_component = true\nmax_qpu_seconds = {}\n"


def mayhem(server, seed):
    """Two copies of a script with two workers each, restarted when killed. Returns the cap."""
    rng, lock, running = np.random.default_rng(seed), Lock(), []
    cap, kills = int(rng.integers(40, 90)), 0
    endings = rng.choice(3, 200, p=[0.75, 0.1, 0.15])
    durations = rng.choice([2, 6, 14, 99], 200, p=[0.5, 0.2, 0.2, 0.1])
    # A kill comes with one of these submissions: before the job is made, or after.
    doomed, submissions = set(rng.choice(8, 2, replace=False)), 0

    def fate(job):
        if time.monotonic() - job.created < 0.2:
            return QUEUED
        return (COMPLETED, SYSTEM_ERROR, USER_ERROR)[endings[int(job.id[4:])]]

    def interfere(method, path, reply):
        nonlocal submissions, kills
        if (method, path) != ("POST", "/jobs"):
            return None
        with lock:
            submissions += 1
            if submissions - 1 not in doomed:
                return None
            answer = reply() if rng.random() < 0.5 else None
            victim = running.pop(rng.integers(len(running)))
            with suppress(ProcessLookupError):
                os.killpg(victim.pid, signal.SIGKILL)
            victim.wait()
            kills += 1
            running.append(scripts.start(start_new_session=True, **QUIET))
            return answer or (429, {})

    server.fate, server.interfere = fate, interfere
    server.charge = lambda job: int(durations[int(job.id[4:])])
    Path("backends.toml").write_text(PROFILE.format(cap))
    scripts.write(FOLDS)
    running += [scripts.start(start_new_session=True, **QUIET) for _ in range(2)]
    deadline = time.monotonic() + 240
    try:
        while time.monotonic() < deadline:
            with lock:
                if all(child.poll() is not None for child in running):
                    break
            time.sleep(0.05)
        assert [child.poll() for child in running] == [0, 0] and kills
    finally:
        for child in running:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
    return cap


@pytest.mark.skipif(os.name != "posix", reason="kills process groups")
@pytest.mark.parametrize("seed", range(int(os.environ.get("QADV_MAYHEM_SEEDS", 1))))
def test_no_work_twice_and_one_overrun_at_most_whatever_happens(seed, server):
    cap = mayhem(server, seed)
    time.sleep(0.2)
    for job in server.jobs.values():
        if job.unfinished:
            server.advance(job)
    completed = Counter(job.work for job in server.jobs.values() if job.state == COMPLETED)
    assert set(completed.values()) == {1}
    price, usual_limit = 2.0, 15
    print(f"cap {cap}, billed {server.billed}, jobs {len(server.jobs)}")
    assert cap / 2 < server.billed <= cap + usual_limit - price
