"""Times and memory that have a limit, the command line, and growth with rows. About 4 minutes."""

import os
import subprocess
import sys
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

import qadv_qiskit as qa
from benchmarks.circuits import make_model, make_rows
from benchmarks.measure import duration, once, race, ratio, table

PREPARE = """
import qadv_qiskit as qa
from benchmarks.circuits import make_model, make_rows
from qiskit_ibm_runtime.executor_estimator.prepare import prepare
from qiskit_ibm_runtime.quantum_program.converters import quantum_program_to_2_0

def encode(jobs, done):
    for job in jobs:
        pubs = [part.estimator_pub() for part in job.parts]
        quantum_program_to_2_0(*prepare(pubs, runner._options._options)).model_dump(mode="json")
    raise SystemExit

model = make_model("su2", 8)
engine = qa.load_engine("fake_boston", gradient="hadamard", resilience=1)
runner, engine.executor.device._compact = engine.executor.runner, False
runner.run, runner.check = encode, lambda job: None
qa.input_gradient(model, make_rows(model, 100), engine)
"""
IMPORT = """
import time, qiskit, sklearn.base, sklearn.utils.multiclass
start = time.perf_counter()
from qadv_qiskit import *
print(time.perf_counter() - start)
"""


def command(*words):
    """The seconds and peak gigabytes of a new process."""
    program = Path(sys.executable).with_name("qadv") if words[0] != "-c" else sys.executable
    start = perf_counter()
    child = subprocess.Popen(
        [program, *map(str, words)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, words
    return f"{duration(perf_counter() - start)}, {usage.ru_maxrss / 1e6:.2f} GB"


def refusal(clf):
    try:
        clf.fit(np.eye(2), [0, 1])
    except qa.QadvError:
        return
    raise AssertionError("30 qubits were not refused")


def processes(folder):
    yield "`qadv --help`", command("--help"), "0.5 s"
    added = min(float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(3))
    yield "Importing every public name, after Qiskit and scikit-learn", duration(added), "0.3 s"
    yield "`qadv run`", command("run", "--out", folder), "45 s"
    yield (
        "`qadv run --data mnist`",
        command("run", "--data", "mnist", "--out", folder),
        "5 min, 2 GB",
    )
    audit = "audit", folder / "hardened.qadv", "mnist", "--out", folder / "a.html"
    yield "`qadv audit` of its 2,115 test images", command(*audit), "20 s"
    yield (
        "… with `--linf 0.1 --bounds 0 1`, by PGD",
        command(*audit, "--linf", 0.1, "--bounds", 0, 1),
        "",
    )
    yield (
        "Encoding 100 inputs × 256 components for a Heron device",
        command("-c", PREPARE),
        "30 s, 2 GB",
    )


def calls(folder):
    model, small = make_model("su2", 8), make_model("su2", 4)
    X = make_rows(model, 1000)
    y = model.predict(X)
    best = race({"": lambda: qa.certify(model.with_weights(model.weights), X, y)})[""]
    yield "Certifying 1,000 inputs at 8 qubits", duration(best), "0.2 s"
    row, start = make_rows(small, 1), perf_counter()
    found = qa.input_gradient(
        small, row, qa.load_engine("fake_boston", gradient="hadamard", seed=0)
    )
    seconds, exact = perf_counter() - start, qa.input_gradient(small, row).values
    cosine = (found.values * exact).sum() / np.linalg.norm(found.values) / np.linalg.norm(exact)
    yield (
        "The paper's test at 4 qubits on `fake_boston`",
        f"{duration(seconds)}, cosine {cosine:.3f}",
        "10 s, 0.97",
    )
    too_wide = qa.QuantumClassifier(num_qubits=30)
    yield "Refusing to fit 30 qubits", duration(once(lambda: refusal(too_wide))), "1 s"
    for width, count in ((4, 10), (4, 70_000), (8, 1000), (8, 70_000), (12, 1000), (14, 10)):
        model = make_model("qcnn", width)
        X = make_rows(model, count)
        qa.save(model, folder / "m.qadv")
        np.savetxt(folder / "d.csv", np.c_[X, model.predict(X)], "%.4g", ",")
        work = command(
            "audit", folder / "m.qadv", folder / "d.csv", "--label", -1, "--out", folder / "a.html"
        )
        yield f"`qadv audit` of a CSV file, {width} qubits, {count:,} rows", work, ""


def growth():
    model = make_model("full", 8)
    X = make_rows(model, 70_000)
    y, threat = model.predict(X), qa.Fidelity(0.999)
    jobs = {
        "predict": lambda m, n: m.predict(X[:n]),
        "gradient": lambda m, n: qa.input_gradient(m, X[:n]),
        "pgd": lambda m, n: qa.attack(m, X[:n], y[:n], threat, steps=5, restarts=1),
        "certify": lambda m, n: qa.certify(m, X[:n], y[:n]),
        "harden": lambda m, n: qa.harden(m, X[:n], y[:n], threat, steps=8),
        "audit": lambda m, n: qa.audit(m, X[:n], y[:n]),
    }
    for name, job in jobs.items():
        times = race(
            {n: lambda n=n, j=job: j(model.with_weights(model.weights), n) for n in (7000, 70_000)}
        )
        tracemalloc.start()
        job(model, 70_000)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield (
            name,
            *map(duration, times.values()),
            ratio(times[70_000] / times[7000]),
            f"{peak / 1e9:.2f} GB",
        )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        # A child's peak memory counts this process's at the time, so the small ones go first.
        table(
            ("Work", "Measured", "Limit"),
            (r for part in (processes, calls) for r in part(Path(scratch))),
        )
    table(("Work", "7,000 rows", "70,000 rows", "Ratio", "Peak memory, results included"), growth())
