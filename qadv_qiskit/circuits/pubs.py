"""What a measurement plan asks of an executor, and what it gets back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from qadv_qiskit.circuits.templates import Template
from qadv_qiskit.numerics.rows import Array


@dataclass(frozen=True, eq=False)
class Pub:
    """Rows of one template, each measured in one basis.

    Attributes:
        labels: Pauli labels that commute qubit by qubit, on the template's own qubits.
        count: The number of rows.
        values: Gives the Parameter values of the rows with the given numbers. They are made only
            when a job needs them, so pricing is quick and memory is that of one job.
    """

    template: Template
    labels: tuple[str, ...]
    count: int
    values: Callable[[Array], Array]


class Measured(NamedTuple):
    """The value of each label in each row, and its variance: both (rows, labels)."""

    values: Array
    variances: Array

    def shot_variance(self, shots: int) -> Array:
        """What one outcome's ±1 adds to a variance, (rows, 1): 1/shots, unless mitigated."""
        return (self.variances + self.values**2 / shots).mean(axis=1, keepdims=True)
