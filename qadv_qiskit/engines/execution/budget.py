"""The cap on QPU time, counted over an engine's life."""

from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.errors import BudgetError

_ROUNDING = 1e-9


class Budget:
    """Seconds spent, and seconds set aside for the rest of the work in hand."""

    def __init__(self, cap: float | None) -> None:
        self.cap = cap
        self.spent = self.reserved = 0.0

    def check(self, usage: Usage, paid: float = 0.0) -> None:
        """Refuse work that would pass the cap, given that `paid` seconds of it are counted."""
        if self.cap is not None and self.spent + usage.qpu_seconds - paid > self.cap + _ROUNDING:
            raise BudgetError(
                f"This would take about {usage.qpu_seconds:,.1f} QPU seconds ({usage.jobs:,} "
                f"job(s), {usage.circuits:,} circuit(s), {usage.shots:,} shots), but "
                f"{max(self.cap - self.spent, 0):,.1f} of the engine's {self.cap:g} are left. "
                "It was not sent. Use fewer rows, steps or shots, or raise max_qpu_seconds."
            )

    def has_spare(self, usage: Usage) -> bool:
        """Whether work that was not planned for fits beside the work that was."""
        return self.cap is None or self.spent + self.reserved + usage.qpu_seconds <= self.cap

    def charge(self, seconds: float, planned: bool = True) -> None:
        """Count seconds as spent."""
        self.spent += seconds
        if planned:
            self.reserved = max(self.reserved - seconds, 0.0)
