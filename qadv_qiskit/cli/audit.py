"""`qadv audit`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from qadv_qiskit.cli import options
from qadv_qiskit.errors import InputError


def _threat(levels: dict[str, float | None], bounds: tuple[float, float] | None) -> Any:
    from qadv_qiskit import threats

    given = {name: level for name, level in levels.items() if level is not None}
    if len(given) > 1 or (bounds and not given):
        raise InputError("Give one of --fidelity, --l2 and --linf; --bounds goes with one of them.")
    return next(
        (getattr(threats, name)(level, bounds=bounds) for name, level in given.items()), None
    )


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
) -> Any:
    from qadv_qiskit.io.samples import typed_labels
    from qadv_qiskit.io.saved_models import load

    given = {
        "observables": [text.upper() for text in observable] or None,
        "inputs": inputs and inputs.split(","),
        "weights": weights and _weights(weights),
        "classes": classes and typed_labels(classes.split(",")),
    }
    return load(path, **{name: value for name, value in given.items() if value is not None})


@click.command()
@click.argument("model")
@click.argument("data")
@options.label
@click.option(
    "--observable",
    multiple=True,
    metavar="PAULI",
    help="For a circuit file; repeat for one a class.  [default: Z on qubit 0]",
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
@click.option("--fidelity", type=float, help="The budget, as the least fidelity allowed.")
@click.option("--l2", type=float, help="The budget, as an L2 distance.")
@click.option("--linf", type=float, help="The budget, as an Linf distance.")
@click.option(
    "--bounds", type=(float, float), metavar="LOW HIGH", help="The range of every feature."
)
@click.option(
    "--min-robust-accuracy",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    help="Exit with status 1 below this.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path, dir_okay=False),
    default="report.html",
    show_default=True,
    help="The page, or a .json file for the numbers alone.",
)
@options.data_dir
@options.engine_options("exact", "For clean accuracy and the attack.")
def audit(
    model: str,
    data: str,
    *,
    label: str | None,
    bounds: tuple[float, float] | None,
    min_robust_accuracy: float | None,
    out: Path,
    data_dir: str | None,
    dry_run: bool,
    **rest: Any,
) -> None:
    """Attack and certify MODEL on DATA, and write a report.

    MODEL is a saved model, or an OpenQASM or QPY circuit. DATA is an .npz, CSV or TSV file, or
    digits, mnist or fashion-mnist for that test set.
    """
    from qadv_qiskit.io.datasets import load_dataset
    from qadv_qiskit.io.samples import read_samples
    from qadv_qiskit.models.model import as_model
    from qadv_qiskit.reports import audit as auditing

    if out.resolve() in (Path(model).resolve(), Path(data).resolve()):
        raise InputError(f"--out would overwrite {out}, which is an input.")
    threat = _threat({name: rest.pop(name.lower()) for name in ("Fidelity", "L2", "Linf")}, bounds)
    loaded = _model(
        model, *(rest.pop(name) for name in ("observable", "inputs", "weights", "classes"))
    )
    classes = as_model(loaded).classes
    if data.lower() in options.DATASETS:
        rows, labels = load_dataset(data, classes=classes.tolist(), data_dir=data_dir)[2:]
    else:
        columns = getattr(loaded, "feature_names_in_", None)
        rows, labels, _ = read_samples(data, label, classes=classes, fitted_on=columns)
    engine = options.make_engine(**rest)
    result = auditing.audit(
        loaded,
        rows,
        labels,
        threat,
        engine=engine,
        seed=rest["seed"],
        min_robust_accuracy=min_robust_accuracy,
        title=f"Robustness audit of {Path(model).name} on {Path(data).name}",
        dry_run=dry_run,
    )
    if dry_run:
        options.show_price(engine, result)
        return
    click.echo(result.verdict)
    click.echo(
        f"Clean {result.clean_accuracy:.1%}, attacked {result.attacked_accuracy:.1%}, "
        f"certified {result.certified_accuracy:.1%}."
    )
    click.echo(f"The report is in {result.save(out)}", err=True)
    if result.passed is False:
        raise SystemExit(1)
