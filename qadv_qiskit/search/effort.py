"""How hard a gradient attack tries."""

from __future__ import annotations

from dataclasses import dataclass

from qadv_qiskit.search.target import Target
from qadv_qiskit.threats import Threat


@dataclass(frozen=True)
class Effort:
    """The length of a search.

    Attributes:
        restarts: The number of starts, the first of which is the row itself.
        least_progress: If given, the search stops where it gains nothing more. Where the first
            ascent went straight, it restarts only against a rival of whose lead that ascent gained
            at least this share. The defaults were chosen on training rows.
    """

    steps: int = 1
    restarts: int = 1
    least_progress: float | None = None

    @staticmethod
    def usual(target: Target, threat: Threat) -> Effort:
        """The default for a classifier on its engine, under a threat."""
        if not target.engine.simulates:  # each step is paid for
            return Effort(5, 1)
        rivals = len(target.classes) - 1
        if threat.acts_on_qubits:  # a symmetric state is a saddle, which one ascent does not leave
            return Effort(20, max(6, rivals))
        if target.model is None:  # its scores may not be smooth, and no proof will check the attack
            return Effort(15, max(6, rivals))
        if target.takes_states:  # a quadratic form has few local maxima
            return Effort(30, max(2, rivals), least_progress=0.3)
        # Outputs oscillate with gate angles, so there the start matters more than the steps.
        return Effort(15, max(6, rivals), least_progress=0.4)
