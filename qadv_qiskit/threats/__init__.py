"""What the attacker may do: a set round each row."""

from qadv_qiskit.threats.balls import L2, Linf
from qadv_qiskit.threats.base import Reach, Space, Support, Threat, check_threat
from qadv_qiskit.threats.fidelity import Fidelity
from qadv_qiskit.threats.local_unitary import LocalUnitary

__all__ = [
    "L2",
    "Fidelity",
    "Linf",
    "LocalUnitary",
    "Reach",
    "Space",
    "Support",
    "Threat",
    "check_threat",
]
