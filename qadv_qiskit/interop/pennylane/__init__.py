"""PennyLane's QNodes as models. Needs the `pennylane` extra."""

from qadv_qiskit.interop.pennylane.reader import read_qnode

__all__ = ["read_qnode"]
