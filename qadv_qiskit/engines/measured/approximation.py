"""Choosing how exactly to load the amplitudes on a noisy device."""

from dataclasses import replace

import numpy as np

from qadv_qiskit.circuits.loading import Loader
from qadv_qiskit.numerics.rows import Array

# A two-qubit gate comes with one-qubit gates and idle time, which add to its error.
_GATE_OVERHEAD = 1.6
# The squared error from noise that is not uniform, for each unit of signal lost.
_DISTORTION_WEIGHT = 0.02


def choose_dropped(
    loader: Loader,
    states: Array,
    rule: str | float,
    *,
    shots: int | None,
    gate_error: float,
    other_gates: int,
) -> int:
    """The value of `loader.dropped` for these states.

    Args:
        rule: "auto" for the least expected squared error, or the least fidelity allowed.
        gate_error: −log of the fidelity of a typical two-qubit gate.
        other_gates: Two-qubit gates in the rest of the circuit.
    """
    options = [replace(loader, dropped=dropped) for dropped in range(loader.num_qubits)]
    fidelities = [option.fidelity(states) for option in options]
    gates = np.array([option.cost + other_gates for option in options])
    if not isinstance(rule, str):
        return int(np.where([f.min() >= rule for f in fidelities], gates, np.inf).argmin())
    infidelity = 1 - np.mean(fidelities, axis=1)
    growth = np.exp(np.minimum(_GATE_OVERHEAD * gate_error * gates, 100))  # 1 / signal
    noise = growth**2 / shots if shots else 0.0
    error = _DISTORTION_WEIGHT * (growth - 1)
    if loader.ancilla:
        error += states.shape[1] * noise + infidelity
    else:  # an output moves by up to 2·√infidelity, while a weaker signal keeps its sign
        error += noise + 4 * infidelity
    return int(error.argmin())
