"""The paper's Table 1, measured: what one input gradient costs by each method."""

import tracemalloc
from math import ceil
from time import perf_counter
from typing import TypedDict

import numpy as np

from qadv_qiskit.engines.factory import load_engine
from qadv_qiskit.engines.results import Gradient
from qadv_qiskit.gradients.queries import input_gradient
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array

SHOTS = 1024
EQUAL_ERROR = 0.1
_METHODS = {
    "automatic differentiation": None,
    "finite differences": "finite-difference",
    "Hadamard test (the paper's)": "hadamard",
    "echo test": "echo",
}


class MethodCost(TypedDict):
    """One line of the table. Errors are relative to the exact gradient's norm."""

    method: str
    circuits: int
    shots: int
    two_qubit_gates: int
    relative_error: float
    shots_at_equal_error: int
    seconds: float
    peak_megabytes: float


def _measure(name: str, model: Model, row: Array, exact: Array, seed: int) -> MethodCost:
    method = _METHODS[name]
    engine = method and load_engine("aer", gradient=method, shots=SHOTS, seed=seed)

    def gradient() -> Gradient:
        uncached = model.with_weights(model.weights)
        return input_gradient(uncached, row[None], engine)

    model.expectations(row[None], engine)  # so that no method pays for the imports
    start = perf_counter()
    found = gradient()
    seconds = perf_counter() - start
    tracemalloc.start()
    try:
        gradient()
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    # On amplitudes every method is unbiased, so its error falls as 1/√shots. The error bars give
    # the expected error, which varies far less between runs than the error of one run.
    size = np.linalg.norm(exact) or 1
    expected_error = np.linalg.norm(found.stds) / size
    return {
        "method": name,
        "circuits": found.usage.circuits,
        "shots": found.usage.shots,
        "two_qubit_gates": found.usage.two_qubit_gates,
        "relative_error": float(np.linalg.norm(found.values - exact) / size),
        "shots_at_equal_error": ceil(found.usage.shots * (expected_error / EQUAL_ERROR) ** 2),
        "seconds": seconds,
        "peak_megabytes": peak_bytes / 1e6,
    }


def measure_methods(model: Model, row: Array, seed: int) -> list[MethodCost]:
    """The cost of each method for one row, at equal shots for each circuit and at equal error.

    Circuits run on Aer. Memory is that of Python and NumPy, from a second run, since tracing it
    would distort the time.
    """
    exact = input_gradient(model, row[None]).values
    return [_measure(name, model, row, exact, seed) for name in _METHODS]


def format_table(table: list[MethodCost]) -> str:
    """The table as Markdown that also reads well as plain text."""
    at_equal_error = f"Shots for {EQUAL_ERROR:.0%}"
    lines = [("Method", "Circuits", "Shots", "Error", at_equal_error, "Seconds", "Memory, MB")]
    for row in table:
        two_digits = float(f"{row['shots_at_equal_error']:.2g}")
        lines.append((
            row["method"],
            f"{row['circuits']:,}",
            f"{row['shots']:,}",
            f"{row['relative_error']:.0%}",
            f"{two_digits:,.0f}",
            f"{row['seconds']:.3f}",
            f"{row['peak_megabytes']:.1f}",
        ))  # fmt: skip
    first, *others = (max(map(len, column)) for column in zip(*lines, strict=True))
    cells = [[name.ljust(first), *map(str.rjust, rest, others)] for name, *rest in lines]
    cells.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in others)])
    text = "\n".join(f"| {' | '.join(line)} |" for line in cells)
    return (
        f"{text}\n\n{at_equal_error}: what each method needs for an error of {EQUAL_ERROR:.0%}, "
        "from its error bars, which fall as 1/√shots."
    )
