"""An audit's result, as numbers and as one self-contained page."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

from qadv_qiskit.files import PathLike, write_atomically
from qadv_qiskit.numerics.rows import Array


class Sample(NamedTuple):
    """A row, and the example made from it."""

    row: Array
    example: Array


@dataclass(frozen=True, eq=False)
class Report:
    """What `audit` found. Jupyter shows it inline.

    Attributes:
        data: Every number, as docs/formats.md describes.
    """

    data: dict[str, Any]
    samples: list[Sample]
    image_shape: tuple[int, ...] | None
    feature_names: list[str]

    @property
    def clean_accuracy(self) -> float:
        """With no attack."""
        return self.data["clean"]["value"]

    @property
    def attacked_accuracy(self) -> float:
        """What the attack leaves: an upper bound on the true robust accuracy."""
        return self.data["attacked"]["value"]

    @property
    def certified_accuracy(self) -> float:
        """What is proved: a lower bound on it."""
        return self.data["certified"]["value"]

    @property
    def robust_accuracy(self) -> float:
        """The certified accuracy where that is exact, and otherwise what the attack leaves."""
        return self.certified_accuracy if self.data["exact"] else self.attacked_accuracy

    @property
    def passed(self) -> bool | None:
        """Whether `min_robust_accuracy` is met; None if none was set.

        An attack whose gradients were lost in noise shows nothing, so then the proof must meet it.
        """
        if (least := self.data["min_robust_accuracy"]) is None:
            return None
        informed = self.data["attack"]["significant"]
        return bool((self.robust_accuracy if informed else self.certified_accuracy) >= least)

    @property
    def verdict(self) -> str:
        """The finding, in a sentence or two."""
        data, where = self.data, f"Under {self.data['threat']['text']}"
        count = f"of {data['samples']:,} samples"
        if data["exact"]:
            text = f"{where}, exactly {self.certified_accuracy:.1%} {count} stay correct."
        else:
            text = (
                f"{where}, the attack leaves {self.attacked_accuracy:.1%} {count} correct, and "
                f"{self.certified_accuracy:.1%} are proved robust."
            )
        if self.passed is None:
            return text
        need = f"{data['min_robust_accuracy']:.1%}"
        return f"{'Passed' if self.passed else 'Failed'} the required {need}. {text}"

    def __repr__(self) -> str:
        return f"Report({self.verdict})"

    def to_json(self) -> str:
        """`data`, with the verdict."""
        whole = {"verdict": self.verdict, "passed": self.passed, **self.data}
        return json.dumps(whole, indent=1, default=str)

    @cached_property
    def html(self) -> str:
        """The page. It loads nothing from elsewhere, and runs no script."""
        from jinja2 import Environment, PackageLoader

        from qadv_qiskit.reports import pictures

        pages = Environment(loader=PackageLoader("qadv_qiskit.reports", ""), autoescape=True)
        pages.filters["percent"] = "{:.1%}".format
        return pages.get_template("report.html.j2").render(
            report=self,
            numbers=json.loads(self.to_json()),
            chart=pictures.as_url(pictures.budget_chart(self.data)),
            panels=[pictures.sample_panels(*sample, self.image_shape) for sample in self.samples],
            **self.data,
        )

    def _repr_html_(self) -> str:
        return (
            f'<iframe sandbox title="Robustness audit" srcdoc="{escape(self.html)}" '
            'style="width:100%;height:1500px;border:0"></iframe>'
        )

    def save(self, path: PathLike) -> Path:
        """Write the page or, if the name ends in .json, the numbers alone."""
        text = self.to_json() if Path(path).suffix.lower() == ".json" else self.html
        return write_atomically(path, text.encode())
