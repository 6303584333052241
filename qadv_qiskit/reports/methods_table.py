"""The paper's Table 1, measured: what one input gradient costs by each method."""

import tracemalloc
from time import perf_counter
from typing import Any

import numpy as np

from qadv_qiskit.engines.factory import load_engine
from qadv_qiskit.engines.results import Gradient
from qadv_qiskit.gradients.queries import input_gradient
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array

SHOTS = 1024
_METHODS = {
    "automatic differentiation": None,
    "finite differences": "finite-difference",
    "Hadamard test (the paper's)": "hadamard",
    "echo test": "echo",
}


def measure_methods(model: Model, row: Array, seed: int) -> list[dict[str, Any]]:
    """For each method: circuits, shots, relative error, seconds and peak memory.

    Circuits run on Aer. Memory is that of Python and NumPy, from a second run, since tracing it
    would distort the time.
    """
    exact = input_gradient(model, row[None]).values
    table = []
    for name, method in _METHODS.items():
        engine = method and load_engine("aer", gradient=method, shots=SHOTS, seed=seed)

        def run(engine: Any = engine) -> Gradient:
            return input_gradient(model.with_weights(model.weights), row[None], engine)

        model.expectations(row[None], engine)  # so that no method pays for the imports
        start = perf_counter()
        found = run()
        seconds = perf_counter() - start
        tracemalloc.start()
        try:
            run()
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        error = np.linalg.norm(found.values - exact) / (np.linalg.norm(exact) or 1)
        table.append({
            "method": name,
            "circuits": found.usage.circuits,
            "shots": found.usage.shots,
            "two_qubit_gates": found.usage.two_qubit_gates,
            "relative_error": float(error),
            "seconds": seconds,
            "peak_megabytes": peak / 1e6,
        })  # fmt: skip
    return table


def format_table(table: list[dict[str, Any]]) -> str:
    """The table as Markdown that also reads well as plain text."""
    lines = [("Method", "Circuits", "Shots", "Error", "Seconds", "Memory, MB")]
    lines += [
        (
            row["method"],
            f"{row['circuits']:,}",
            f"{row['shots']:,}",
            f"{row['relative_error']:.0%}",
            f"{row['seconds']:.3f}",
            f"{row['peak_megabytes']:.1f}",
        )
        for row in table
    ]
    first, *others = (max(map(len, column)) for column in zip(*lines, strict=True))
    text = [" | ".join([name.ljust(first), *map(str.rjust, rest, others)]) for name, *rest in lines]
    text.insert(1, " | ".join(["-" * first, *("-" * (width - 1) + ":" for width in others)]))
    return "\n".join(f"| {line} |" for line in text)
