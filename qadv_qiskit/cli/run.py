"""`qadv run`."""

from pathlib import Path
from typing import Any

import click

from qadv_qiskit.cli import options
from qadv_qiskit.errors import InputError, suggestion


class _ListsClasses(click.Command):
    """Lets --classes take any number of values, which click's options cannot."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        listing = False
        for word in args:
            if word.startswith("--"):
                listing = word == "--classes"
            if not listing:
                spread.append(word)
            elif word != "--classes":
                spread += [f"--classes={value}" for value in word.split(",")]
        return super().parse_args(ctx, spread)


@click.command(cls=_ListsClasses)
@click.option(
    "--data",
    default="digits",
    show_default=True,
    metavar="NAME|FILE",
    help="digits, mnist, fashion-mnist, or a CSV, TSV, .xlsx, .parquet or .npz file.",
)
@click.option(
    "--classes",
    multiple=True,
    metavar="A B …",
    help="The labels to keep.  [default: 0 1; all of a file's]",
)
@options.label
@options.columns
@options.drop
@options.data_dir
@click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    default="qadv-results",
    show_default=True,
    help="The folder. Results already in it move to earlier-1/, earlier-2/, …",
)
@click.option("--overwrite", is_flag=True, help="Delete the results already in the folder.")
@options.engine_options("aer", "Measures the gradients of four samples.")
def run(
    data: str,
    classes: tuple[str, ...],
    label: str | None,
    columns: list[str] | None,
    drop: list[str] | None,
    data_dir: str | None,
    out: Path,
    overwrite: bool,
    dry_run: bool,
    **engine_settings: Any,
) -> None:
    """Run the paper's experiment, and write its figures, models and report."""
    import numpy as np

    from qadv_qiskit.io.datasets import load_dataset
    from qadv_qiskit.io.samples import match_labels, read_split
    from qadv_qiskit.reports.paper.experiment import Experiment, summary
    from qadv_qiskit.reports.paper.folder import staged
    from qadv_qiskit.training.splits import select_classes

    engine = options.make_engine(**engine_settings)
    if data.lower() in options.DATASETS:
        if columns or drop:
            raise InputError(f"--columns and --drop are for tables, not for {data}.")
        wanted = match_labels(classes or ("0", "1"), np.arange(10)).tolist()
        split, names = load_dataset(data, classes=wanted, data_dir=data_dir), None
    elif not Path(data).exists():
        raise InputError(
            f"There is no file or data set {data!r}. {suggestion(data, options.DATASETS)}"
        )
    else:
        split, names = read_split(data, label, columns=columns, drop=drop)
        wanted = match_labels(classes, np.unique(split[1])).tolist()
        split = select_classes(split, wanted or None)
    experiment = Experiment(
        split, engine, engine_settings["seed"], lambda line: click.echo(line, err=True)
    )
    if dry_run:
        options.show_price(engine, experiment.price())
        return
    with staged(out, overwrite) as draft:
        results = experiment.run(draft, Path(data).name, names)
    click.echo(f"\n{summary(results)}\n\nResults, figures and models are in {out}")
