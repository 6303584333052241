"""The margins that must stay positive, and what it takes to bound one on a box."""

from typing import Protocol

import numpy as np

from qadv_qiskit.certificates.taylor.boxes import Boxes, Minorants
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.readouts import Readout
from qadv_qiskit.numerics.rows import Array

# A margin must be proved above this share of the outputs' scale. That is a thousand times the width
# of a tie, and some hundred thousand times the rounding error of one operation.
ROUNDING = 1e-10


class Margins:
    """The contests of some classes, numbered.

    Args:
        readout: The observables that the bound works with, if they are not the model's own.

    Attributes:
        own: The class that each contest defends.
        weights: On the outputs, (contests, outputs).
        lowest, highest: Bounds on each margin over all states.
        rounding: The least margin that counts as positive.
    """

    def __init__(self, model: Model, classes: Array, readout: Readout | None = None) -> None:
        readout = model.readout if readout is None else readout
        contests = [c for own in np.unique(classes).tolist() for c in model.decision.contests(own)]
        self.own = np.array([contest.own for contest in contests])
        self.weights = np.array([contest.weights for contest in contests])
        self.bias = self.weights @ readout.bias
        self.lowest, self.highest = np.array([readout.span(w) for w in self.weights]).T
        self.rounding = ROUNDING * model.readout.scale * np.abs(self.weights).sum(axis=1)

    def pairs(self, targets: Array) -> tuple[Array, Array]:
        """Each row with each contest of its class."""
        rows, contests = np.nonzero(targets[:, None] == self.own)
        return rows, contests


class Expansion(Protocol):
    """A way to bound a model's margins from below on boxes.

    Attributes:
        free: The preprocessed features that boxes span.
        work: The time for one box, in multiply-adds.
        batch: The most boxes to give it at once.
    """

    margins: Margins
    free: Array
    work: float
    batch: int

    def minorants(self, rows: Array, boxes: Boxes) -> Minorants:
        """`rows` are preprocessed, one a box, and give the features that are not free."""
