"""Options that several subcommands share."""

from __future__ import annotations

import csv
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from qadv_qiskit.engines.base import Engine
    from qadv_qiskit.engines.results import Usage

Command = Callable[..., Any]
DATASETS = ("digits", "mnist", "fashion-mnist")

config = click.option("--config", metavar="FILE", help="A file of engine profiles.")
journal = click.option("--journal", metavar="FILE", help="The job journal, in place of the user's.")
label = click.option(
    "--label", metavar="COLUMN", help="The label column's name, or its number from 1."
)


def split_names(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> list[str] | None:
    """Names between commas, from an option that may be repeated. Quotes keep a comma in a name."""
    return [name for row in csv.reader(values, skipinitialspace=True) for name in row] or None


columns = click.option(
    "--columns",
    multiple=True,
    callback=split_names,
    metavar="A,B,…",
    help="A table's features, by name or number.  [default: numbers that are not ids]",
)
drop = click.option(
    "--drop", multiple=True, callback=split_names, metavar="A,B,…", help="Columns to leave out."
)
data_dir = click.option("--data-dir", metavar="DIR", help="Holds mnist/ and fashion-mnist/.")


def engine_options(default: str, purpose: str) -> Callable[[Command], Command]:
    """The options that `make_engine` takes, and --dry-run."""
    options = [
        click.option(
            "--engine", "name", metavar="NAME", default=default, show_default=True, help=purpose
        ),
        click.option("--device", metavar="NAME", help="In place of the profile's device."),
        click.option("--shots", type=click.IntRange(1), help="For each circuit."),
        click.option("--max-qpu-seconds", type=click.FloatRange(0), help="The cap on device time."),
        click.option("--seed", type=click.IntRange(0), default=0, show_default=True),
        click.option("--dry-run", is_flag=True, help="Show what the engine would use, and stop."),
        config,
        journal,
    ]

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def make_engine(name: str, **settings: Any) -> Engine:
    """The engine for the options that were given."""
    from qadv_qiskit.engines.factory import load_engine

    return load_engine(name, **{key: value for key, value in settings.items() if value is not None})


def show_price(engine: Engine, usage: Usage) -> None:
    """Print an estimate, and whether the cap allows it."""
    click.echo(f"Dry run on {engine!r}; nothing was sent.")
    for name, value in {
        "Jobs": f"{usage.jobs:,}",
        "Circuits": f"{usage.circuits:,}",
        "Shots": f"{usage.shots:,}",
        "Two-qubit gates": f"{usage.two_qubit_gates:,}",
        "QPU seconds": f"{usage.qpu_seconds:,.1f}",
        "Signal left": f"{usage.signal:.0%}",
    }.items():
        click.echo(f"  {name:16}{value:>12}")
    if (cap := getattr(getattr(engine, "profile", None), "max_qpu_seconds", None)) is not None:
        outcome = "allows this" if usage.qpu_seconds <= cap else "would refuse this"
        click.echo(f"The cap of {cap:g} QPU seconds {outcome}.")
