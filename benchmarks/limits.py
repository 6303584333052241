"""The command line, memory, and growth with rows. About 2 minutes."""

import os
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

import qadv_qiskit as qa
from benchmarks.circuits import make_model, make_rows
from benchmarks.measure import duration, once, table

AUDITED = (("qcnn", 4, 10), ("qcnn", 8, 10_000), ("qcnn", 12, 200), ("re-uploading", 8, 1000))
IMPORT = """
import time, qiskit, sklearn.base, sklearn.utils.multiclass
start = time.perf_counter()
from qadv_qiskit import *
print(time.perf_counter() - start)
"""


def command(*words):
    """The seconds and peak gigabytes of a new process."""
    program = Path(sys.executable).with_name("qadv")
    start = perf_counter()
    child = subprocess.Popen(
        [program, *map(str, words)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, words
    return duration(perf_counter() - start), f"{usage.ru_maxrss / 1e6:.2f} GB"


def commands(folder):
    yield "`qadv --help`", *command("--help")
    added = min(float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(2))
    yield "Importing every public name, after Qiskit and scikit-learn", duration(added), ""
    yield "`qadv run`", *command("run", "--out", folder)
    yield "`qadv run --data mnist`", *command("run", "--data", "mnist", "--out", folder)
    report = "--out", folder / "report.html"
    audit = "audit", folder / "hardened.qadv", "mnist", *report
    yield "`qadv audit` of its 2,115 test images", *command(*audit)
    yield "… with `--linf 0.1 --bounds 0 1`", *command(*audit, "--linf", 0.1, "--bounds", 0, 1)
    for family, width, count in AUDITED:
        model = make_model(family, width)
        X, files = make_rows(model, count), (folder / "model.qadv", folder / "rows.csv")
        qa.save(model, files[0])
        np.savetxt(files[1], np.column_stack([X, model.predict(X)]), "%.4g", ",")
        work = f"`qadv audit` of a CSV file: *{family}*, {width} qubits, {count:,} rows"
        yield work, *command("audit", *files, "--label", -1, *report)


def growth():
    model = make_model("full", 8)
    X = make_rows(model, 70_000)
    y, threat = model.predict(X), qa.Fidelity(0.999)
    jobs = {
        "predict": lambda model, X, y: model.predict(X),
        "gradient": lambda model, X, y: qa.input_gradient(model, X),
        "pgd": lambda *data: qa.attack(*data, threat, steps=5, restarts=1),
        "certify": lambda *data: qa.certify(*data).robust(threat),
    }
    for name, job in jobs.items():
        few, many = (
            once(partial(job, model.with_weights(model.weights), X[:count], y[:count]))
            for count in (7000, 70_000)
        )
        tracemalloc.start()
        job(model, X, y)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        yield name, duration(few), duration(many), f"{peak / 1e9:.2f} GB"


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        # A child's peak memory counts this process's at the time, so the commands go first.
        table(("Command", "Time", "Peak memory"), commands(Path(scratch)))
    table(("Work", "7,000 rows", "70,000 rows", "Peak memory, results included"), growth())
