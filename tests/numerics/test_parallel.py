import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import qadv_qiskit as qa
from qadv_qiskit.numerics.parallel import MAX_THREADS, each, product, serial_blas


def blas_threads():
    threaded = [item for item in threadpool_info() if item.get("threading_layer") != "disabled"]
    return {item["num_threads"] for item in threaded if item["user_api"] == "blas"}


@pytest.mark.parametrize("count", [1, 333, 2001])
def test_a_shared_product_is_the_plain_one(rng, count):
    rows, matrix = rng.normal(size=(count, 784)), rng.normal(size=(784, 256))
    np.testing.assert_allclose(product(rows, matrix), rows @ matrix, atol=1e-10)


def test_training_and_errors_give_blas_its_threads_back(digits):
    def fit(seed):
        return qa.QuantumClassifier(6, reps=1, steps=3, random_state=seed).fit(*digits[:2])

    with threadpool_limits(2, "blas"):
        fit(0)
        with pytest.raises(ZeroDivisionError):
            each(lambda part: 1 / part.start, [slice(1, 2), slice(0, 1)])
        assert blas_threads() == {2}
    before = blas_threads()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(fit, range(12)))
    assert blas_threads() == before


@pytest.mark.parametrize("fit_in_main_thread", [True, False])
def test_another_thread_sees_no_change_and_keeps_its_own_limits(digits, fit_in_main_thread):
    training, looked, trained = threading.Event(), threading.Event(), threading.Event()

    def pause(*step):
        training.set()
        assert looked.wait(60)

    def fit():
        try:
            qa.QuantumClassifier(6, reps=1, steps=2, callback=pause).fit(*digits[:2])
        finally:
            trained.set()

    def look():
        assert training.wait(60)
        seen.append(blas_threads())
        with threadpool_limits(1, "blas"):  # on leaving, this restores what it found
            looked.set()
            assert trained.wait(60)

    seen = []
    here, there = (fit, look) if fit_in_main_thread else (look, fit)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        other = pool.submit(there)
        here()
        other.result()
        assert [*seen, blas_threads()] == [{2}, {2}]


ALONE = """
import threading
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_limits
from tqdm import tqdm
from qadv_qiskit.numerics.parallel import each
from tests.numerics.test_parallel import blas_threads

list(tqdm(range(3)))  # which leaves a thread, as does a job of Qiskit's primitives
pool = ThreadPoolExecutor(1)
pool.submit(int).result()
threading.Event().wait(0.2)
before, both_working = threading.enumerate(), threading.Barrier(2, timeout=60)
assert len(before) == 3

def work(part):
    both_working.wait()
    return blas_threads()

with threadpool_limits(2, "blas"):
    assert each(work, [slice(0, 1), slice(1, 2)]) == [{1}, {1}]
    assert blas_threads() == {2}
assert threading.enumerate() == before
"""


def test_beside_idle_threads_work_is_shared_and_no_thread_outlives_the_call():
    """In a process of its own, since other tests leave servers running."""
    subprocess.run([sys.executable, "-c", ALONE], check=True, cwd=Path(__file__).parents[2])


def test_importing_aer_first_costs_no_threads():
    code = "from qadv_qiskit.numerics.parallel import serial_blas; print(serial_blas().__enter__())"
    alone, after_aer = (
        subprocess.check_output([sys.executable, "-c", first + code])
        for first in ("", "import qiskit_aer; ")
    )
    assert alone == after_aer


def test_threads_keep_the_order_and_stop_at_an_error():
    parts, started = [slice(i, i + 1) for i in range(50)], []
    assert each(lambda part: part.start, parts) == list(range(50))

    def fail(part):
        started.append(part)
        raise KeyError

    with pytest.raises(KeyError):
        each(fail, parts)
    assert len(started) <= MAX_THREADS


def test_work_inside_shared_work_is_not_shared_again():
    def team_size(part):
        with serial_blas() as threads:
            return threads

    with serial_blas() as before:
        assert each(team_size, [slice(i, i + 1) for i in range(6)]) == [1] * 6
        assert team_size(None) == before
