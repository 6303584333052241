"""An audit's result: as numbers, a table, a figure, and one self-contained page."""

from __future__ import annotations

import io
import json
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from qadv_qiskit.errors import FileError, InputError
from qadv_qiskit.files import PathLike, read_bytes, write_atomically
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.reports.verdict import Outcome, outcome, verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

FORMAT, FORMAT_VERSION = "qadv-report", 2
_MAX_BYTES = 256 << 20
_FIGURES = (".pdf", ".png", ".svg")


def _percent(share: float) -> str:
    """A share to one decimal, or to more where it would otherwise look like none or all."""
    texts = (f"{share:.{digits}%}" for digits in range(1, 7))
    return next((t for t in texts if share in (0, 1) or 0 < float(t[:-1]) < 100), f"{share:.1%}")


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
    samples: list[Sample] = field(default_factory=list)
    image_shape: tuple[int, ...] | None = None
    feature_names: list[str] = field(default_factory=list)

    @property
    def clean_accuracy(self) -> float:
        """With no attack."""
        return self.data["clean"]["value"]

    @property
    def attacked_accuracy(self) -> float:
        """What the strongest attack leaves: an upper bound on the true robust accuracy."""
        return self.data["attacked"]["value"]

    @property
    def certified_accuracy(self) -> float:
        """What is proved: a lower bound on it."""
        return self.data["certified"]["value"]

    @property
    def robust_range(self) -> tuple[float, float]:
        """Those two bounds, the lower first."""
        return self.certified_accuracy, self.attacked_accuracy

    @property
    def robust_interval(self) -> tuple[float, float] | None:
        """A 95% interval for the share that the engine gets right at every point tried there.

        It is for these samples and circuits, at infinite shots. None on the exact engine.
        """
        interval = (self.data["on_engine"] or {}).get("interval")
        return interval and (interval["low"], interval["high"])

    @property
    def robust_accuracy(self) -> float:
        """The figure to rely on: what is proved or, with `accept_attack`, what is unbroken."""
        unbroken = self.data["unbroken"] if self.data["accept_attack"] else 0.0
        return max(self.certified_accuracy, unbroken)

    @property
    def outcome(self) -> Outcome | None:
        """Whether `min_robust_accuracy` is "passed", "failed" or "undecided"; None if not set."""
        return outcome(self.data)

    @property
    def passed(self) -> bool | None:
        """Whether the outcome is "passed"; None if nothing was required."""
        return None if self.outcome is None else self.outcome == "passed"

    @property
    def verdict(self) -> str:
        """The outcome, the figures on which it rests, and the attacker that it assumes."""
        return verdict(self.data)

    def __repr__(self) -> str:
        return f"Report({self.verdict})"

    def to_json(self) -> str:
        """`data`, with the verdict."""
        summary = {"verdict": self.verdict, "outcome": self.outcome, "passed": self.passed}
        return json.dumps(summary | self.data, indent=1, default=str)

    def to_frame(self) -> DataFrame:
        """A pandas table of clean, attacked and certified accuracy, with a row for each budget."""
        from pandas import DataFrame

        certified = {point["level"]: point for point in self.data["curves"]["certified"]}
        rows = []
        for attacked in self.data["curves"]["attacked"]:
            row = {"level": attacked["level"], "clean": self.clean_accuracy}
            for name, point in (("attacked", attacked), ("certified", certified[row["level"]])):
                row |= {
                    name: point["value"],
                    f"{name}_low": point["low"],
                    f"{name}_high": point["high"],
                }
            rows.append(row)
        return DataFrame(rows)

    def plot(self) -> Figure:
        """A matplotlib figure of accuracy against the budget."""
        from qadv_qiskit.figures.curves import budget_chart

        return budget_chart(self.data)

    @cached_property
    def html(self) -> str:
        """The page. It loads nothing from elsewhere, and runs no script."""
        from jinja2 import Environment, PackageLoader

        from qadv_qiskit.reports import pictures

        pages = Environment(loader=PackageLoader("qadv_qiskit.reports", ""), autoescape=True)
        pages.filters["percent"] = _percent
        return pages.get_template("report.html.j2").render(
            report=self,
            numbers=json.loads(self.to_json()),
            chart=pictures.as_url(self.plot()),
            panels=[pictures.sample_panels(*sample, self.image_shape) for sample in self.samples],
            **self.data,
        )

    def _repr_html_(self) -> str:
        return (
            f'<iframe sandbox title="Robustness audit" srcdoc="{escape(self.html)}" '
            'style="width:100%;height:1500px;border:0"></iframe>'
        )

    def save(self, path: PathLike) -> Path:
        """Write the page (.html), the numbers (.json), the table (.csv) or the figure.

        The figure can be a .pdf, .png or .svg.

        Raises:
            InputError: If the name has another ending.
        """
        suffix, buffer = check_report_name(path), io.BytesIO()
        if suffix in _FIGURES:
            self.plot().savefig(buffer, format=suffix[1:], dpi=300)
        elif suffix == ".csv":
            self.to_frame().to_csv(buffer, index=False)
        else:
            buffer.write((self.to_json() if suffix == ".json" else self.html).encode())
        return write_atomically(path, buffer.getvalue())


def check_report_name(path: PathLike) -> str:
    """The ending of a name under which a report can be saved."""
    known, suffix = (".html", ".htm", ".json", ".csv", *_FIGURES), Path(path).suffix.lower()
    if suffix and suffix not in known:
        raise InputError(f"A report cannot be saved as {suffix}. Use one of {', '.join(known)}.")
    return suffix


def _from_version_1(data: dict[str, Any]) -> dict[str, Any]:
    """Version 1 counted a close call as broken, and its proof took no account of the engine."""
    attacked, certified = data["attacked"]["value"], data["certified"]["value"]
    unproved = round(max(attacked - certified, 0) * data["samples"])
    return data | {
        "version": FORMAT_VERSION,
        "accept_attack": False,
        "undecided": unproved + data["attack"]["undecided"],
        "unproved": unproved,
        "confirmed": min(certified, attacked),
        "unbroken": attacked,
        "faithful": True,
        "no_certificate": None,
        "attacker": "The attacker knows the model.",
        "attack": data["attack"] | {"tried_exact_examples": False},
        "notices": [f"Saved by an earlier release, whose verdict was: {data['verdict']}"],
        "on_engine": None,
        "within_range": None,
        "lipschitz_constant": None,
        "noise_free": None,
        "quick_curves": True,
    }


def load_report(path: PathLike) -> Report:
    """Open a report that was saved as JSON, by this release or an earlier one.

    Args:
        path: The file.

    Returns:
        The `Report`, without the pictures of its weakest samples.

    Raises:
        FileError: If the file is no report, or is of a newer format.

    Example:
        >>> import qadv_qiskit as qa
        >>> from qiskit import QuantumCircuit
        >>> path = qa.audit(qa.Model(QuantumCircuit(1), "Z"), [[2, 0]], [0]).save("report.json")
        >>> qa.load_report(path).robust_range
        (1.0, 1.0)
    """
    content = read_bytes(path, _MAX_BYTES)
    try:
        data = json.loads(content)
        if data["format"] != FORMAT:
            raise ValueError(f"its format is {data['format']!r}")
        is_newer = data["version"] > FORMAT_VERSION
        data = _from_version_1(data) if data["version"] == 1 else data
    except (ValueError, KeyError, TypeError) as error:
        raise FileError(f"{path} is damaged, or is not a report in JSON ({error!r}).") from error
    if is_newer:
        raise FileError(f"{path} has the newer format {data['version']}. Upgrade qadv_qiskit.")
    return Report({k: v for k, v in data.items() if k not in ("verdict", "outcome", "passed")})
