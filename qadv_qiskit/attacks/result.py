"""What an attack found."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qadv_qiskit.attacks.intervals import right_interval
from qadv_qiskit.attacks.saving import save_result
from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.figures.shapes import guess_image_shape
from qadv_qiskit.files import PathLike
from qadv_qiskit.numerics.rows import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


@dataclass(frozen=True, eq=False)
class AttackResult:
    """What `attack` found.

    Attributes:
        examples: In the form of X, and inside the threat.
        success: Where the example is misclassified or, in a targeted attack, taken for the target.
        undecided: Where shot noise leaves that too close to call. These are not successes.
        robust: Where the example is still clearly classified right. That is no proof.
        labels, predictions: The true label of each sample, and the one that its example gets.
        margins: For each example, the score of the true class less that of the best rival.
        margin_stds: Their standard errors from shot noise.
        fidelity: Between the states of each example and its sample.
        usage: Of making the examples and of judging them. Its `records` hold the device, date,
            layout, mitigation and id of each job.
        method: The one that was used.
        gradient: Where its gradients came from: "exact", "measured" (the model, once), or a
            method with circuits for each row, such as "echo".
        threat: In words.
        engine, judge_engine: The names of the engines that made and judged the examples.
        significant: False if some gradient could not be told from noise. A high robust accuracy
            then says little.
        perturbation: The shared move of a universal attack.
    """

    examples: Any
    success: Array
    undecided: Array
    robust: Array
    labels: Array
    predictions: Array
    margins: Array
    margin_stds: Array
    fidelity: Array
    usage: Usage
    method: str
    gradient: str
    threat: str | None
    engine: str
    judge_engine: str
    significant: bool
    perturbation: Array | None
    _scores: Array = field(repr=False)
    _rows: Array = field(repr=False)
    _points: Array = field(repr=False)

    @property
    def robust_accuracy(self) -> float:
        """The share of samples that are `robust`."""
        return float(self.robust.mean())

    @property
    def robust_interval(self) -> tuple[float, float]:
        """A 95% interval for the share of these examples that infinite shots would find right."""
        return right_interval(self._scores)

    @property
    def population_interval(self) -> tuple[float, float]:
        """`robust_interval`, with each end widened by Wilson's 95% interval for new samples."""
        from scipy.stats import binomtest

        count = len(self.robust)
        ends = (binomtest(round(end * count), count) for end in self.robust_interval)
        low, high = (end.proportion_ci(method="wilson") for end in ends)
        return float(low.low), float(high.high)

    def save(self, path: PathLike) -> Path:
        """Write the figures and their provenance (.json), the table (.csv), or all (.npz).

        An .npz file holds `examples` as rows, and the JSON text as `result`.

        Raises:
            InputError: If the name has another ending.
        """
        return save_result(self, self._points, path)

    def __repr__(self) -> str:
        source = "" if self.gradient == "exact" else f" with {self.gradient} gradients"
        interval = ""
        if self.margin_stds.any():
            interval = " (95% interval {:.1%} to {:.1%})".format(*self.robust_interval)
        judge = "" if self.judge_engine == self.engine else f", judged on {self.judge_engine}"
        doubt = f", {self.undecided.sum()} undecided" if self.undecided.any() else ""
        noise = "" if self.significant else ", gradients lost in noise"
        return (
            f"AttackResult({self.method} on {self.engine}{source}{judge}, "
            f"{self.success.sum()} of {len(self.success)} won{doubt}, "
            f"robust accuracy {self.robust_accuracy:.1%}{interval}{noise})"
        )

    def to_frame(self) -> DataFrame:
        """A pandas table with a row for each sample."""
        from pandas import DataFrame

        return DataFrame({
            "label": self.labels,
            "prediction": self.predictions,
            "success": self.success,
            "undecided": self.undecided,
            "robust": self.robust,
            "margin": self.margins,
            "margin_std": self.margin_stds,
            "fidelity": self.fidelity,
        })  # fmt: skip

    def plot(self, count: int = 4, image_shape: tuple[int, ...] | None = None) -> Figure:
        """A matplotlib figure of `count` samples beside their examples, successes first."""
        from qadv_qiskit.figures.examples import example_chart

        moved = (self._points != self._rows).any(axis=1)
        shown = np.argsort(~(self.success & moved), kind="stable")[:count]
        captions = [
            f"Row {row}: {self.labels[row]}\nclassified as {self.predictions[row]}" for row in shown
        ]
        shape = image_shape or guess_image_shape(self._rows)
        return example_chart(self._rows[shown], self._points[shown], captions, shape)
