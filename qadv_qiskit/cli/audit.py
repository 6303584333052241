"""`qadv audit`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qadv_qiskit.cli import options, threats
from qadv_qiskit.errors import InputError

if TYPE_CHECKING:
    from qadv_qiskit.models.model import Model

_EXIT_STATUS = {"failed": 1, "undecided": 3}


def _weights(path: str) -> Any:
    import numpy as np

    try:
        return np.load(path, allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"Cannot read the weights in {path} as an .npy file: {error}") from error


def _model(
    path: str,
    observable: tuple[str, ...],
    inputs: str | None,
    weights: str | None,
    classes: str | None,
) -> Model:
    from qadv_qiskit.interop.readers import as_model
    from qadv_qiskit.io.samples import typed_labels
    from qadv_qiskit.io.saved_models import load

    given = {
        "observables": [text.upper() for text in observable] or None,
        "inputs": inputs and inputs.split(","),
        "weights": weights and _weights(weights),
        "classes": classes and typed_labels(classes.split(",")),
    }
    return as_model(load(path, **{key: value for key, value in given.items() if value is not None}))


def _samples(
    model: Model, data: str, label: str | None, data_dir: str | None, **chosen: Any
) -> tuple[Any, Any, Any]:
    """The rows, their labels, and the features' names if there are any."""
    from qadv_qiskit.io.datasets import load_dataset
    from qadv_qiskit.io.samples import read_samples

    if data.lower() in options.DATASETS:
        _, _, rows, labels = load_dataset(data, classes=model.classes.tolist(), data_dir=data_dir)
        return rows, labels, None
    fitted_on = model.features.names
    return read_samples(data, label, classes=model.classes, fitted_on=fitted_on, **chosen)


@click.command()
@click.argument("model")
@click.argument("data")
@options.label
@options.columns
@options.drop
@click.option(
    "--observable",
    multiple=True,
    metavar="PAULI",
    help="For a circuit file; repeat for one a class.  [default: what it measures]",
)
@click.option(
    "--classes",
    metavar="A,B",
    help="For a circuit file: the labels. A positive output means the first.  [default: 0,1]",
)
@click.option(
    "--inputs", metavar="NAMES", help="For a circuit file: the Parameters that take data."
)
@click.option(
    "--weights", metavar="FILE", help="For a circuit file: an .npy file of the other values."
)
@threats.threat_options
@click.option("--budgets", type=threats.Numbers(), help="Other levels to give the figures at.")
@click.option(
    "--min-robust-accuracy",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    help="Exit with status 0 if this is proved, 1 if examples break it, and otherwise 3.",
)
@click.option("--accept-attack", is_flag=True, help="Also pass on the attack alone, with no proof.")
@click.option("--effort", type=click.IntRange(0), help="The most boxes for the proof of a sample.")
@click.option("--method", default="auto", show_default=True, help="The attack.")
@click.option("--steps", type=click.IntRange(1), help="Of the attack.")
@click.option("--restarts", type=click.IntRange(1), help="Of the attack.")
@click.option(
    "--qpu-seconds",
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="A budget of time on the device, shared between measuring and judging.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path, dir_okay=False),
    default="report.html",
    show_default=True,
    help="The page; or .json for the numbers, .csv for the table, .pdf or .png for the figure.",
)
@options.data_dir
@options.engine_options("exact", "For clean accuracy and the attack.")
def audit(model: str, data: str, *, out: Path, dry_run: bool, **rest: Any) -> None:
    """Attack and certify MODEL on DATA, and write a report.

    MODEL is a saved model, or an OpenQASM or QPY circuit. DATA is a CSV, TSV, .xlsx, .parquet or
    .npz file, or digits, mnist or fashion-mnist for that test set.
    """
    from qadv_qiskit.models.features import Features
    from qadv_qiskit.reports.audit import audit as run_audit
    from qadv_qiskit.reports.report import check_report_name

    def take(*names: str) -> dict[str, Any]:
        return {name: rest.pop(name) for name in names}

    if out.resolve() in (Path(model).resolve(), Path(data).resolve()):
        raise InputError(f"--out would overwrite {out}, which is an input.")
    check_report_name(out)
    loaded = _model(model, **take("observable", "inputs", "weights", "classes"))
    rows, labels, names = _samples(loaded, data, **take("label", "columns", "drop", "data_dir"))
    if names and loaded.features.names is None:
        loaded = loaded.with_features(rows.shape[1], names)
    threat = threats.make_threat(Features(rows.shape[1], names), **take(*threats.NAMES))
    settings = take("min_robust_accuracy", "accept_attack", "effort", "method", "steps", "restarts")
    settings |= take("qpu_seconds")
    if (budgets := rest.pop("budgets")) is not None:
        settings["budgets"] = budgets if isinstance(budgets, list) else [budgets]
    engine = options.make_engine(**rest)
    title = f"Robustness audit of {Path(model).name} on {Path(data).name}"
    settings |= {"engine": engine, "seed": rest["seed"], "title": title}
    if dry_run:
        options.show_price(
            engine, run_audit(loaded, rows, labels, threat, dry_run=True, **settings)
        )
        return
    report = run_audit(loaded, rows, labels, threat, **settings)
    click.echo(report.verdict)
    click.echo(
        f"Clean {report.clean_accuracy:.1%}, attacked {report.attacked_accuracy:.1%}, "
        f"certified {report.certified_accuracy:.1%}."
    )
    if report.robust_interval is not None:
        low, high = report.robust_interval
        click.echo(
            f"Right on the engine at every point tried: {low:.1%} to {high:.1%} (95% interval)."
        )
    for notice in report.data["notices"]:
        click.echo(notice)
    click.echo(f"The report is in {report.save(out)}", err=True)
    if status := _EXIT_STATUS.get(report.outcome or ""):
        raise SystemExit(status)
