"""The certifiers, cheapest first. Each sees only the rows that those before it left undecided."""

from collections.abc import Sequence

import numpy as np

from qadv_qiskit.certificates.attacking import GradientAttack
from qadv_qiskit.certificates.convex.boxes import ConvexBound
from qadv_qiskit.certificates.convex.cones import ConeBound
from qadv_qiskit.certificates.lipschitz import LipschitzBound
from qadv_qiskit.certificates.local_unitary.certifier import LocalUnitaryBound
from qadv_qiskit.certificates.nearest import NearestState
from qadv_qiskit.certificates.problem import Certifier, Findings, Problem
from qadv_qiskit.certificates.taylor.certifier import TaylorCertifier
from qadv_qiskit.numerics.parallel import serial_blas

ATTACK = GradientAttack()
CERTIFIERS: list[Certifier] = [
    NearestState(),
    LipschitzBound(),
    ConvexBound(),  # which attacks as it goes, at less cost than the general attack
    TaylorCertifier(first_boxes_only=True),
    ATTACK,
    ConeBound(),
    TaylorCertifier(),
    LocalUnitaryBound(),
]


def decide(problem: Problem, certifiers: Sequence[Certifier] = CERTIFIERS) -> Findings:
    """What the certifiers that apply find between them."""
    findings = Findings.nothing(problem.rows)
    for certifier in certifiers:
        if not len(numbers := np.flatnonzero(findings.undecided)):
            break
        rest = problem if len(numbers) == len(problem) else problem[numbers]
        if certifier.applies(rest):
            with serial_blas():
                findings.record(numbers, certifier.decide(rest), rest.rows)
    return findings


def can_prove(problem: Problem) -> bool:
    """Whether any certifier could prove a row of this problem robust."""
    return any(c.applies(problem) for c in CERTIFIERS if c is not ATTACK)
