"""The options that describe a threat."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from qadv_qiskit.cli.options import split_names
from qadv_qiskit.errors import InputError

if TYPE_CHECKING:
    from qadv_qiskit.models.features import Features
    from qadv_qiskit.threats import Threat


class Numbers(click.ParamType):
    """One number, or several between commas."""

    name = "number[,…]"

    def convert(self, value: Any, param: Any, ctx: Any) -> float | list[float]:
        try:
            numbers = [float(part) for part in str(value).split(",")]
        except ValueError:
            self.fail(f"{value!r} is not a number, or numbers between commas.", param, ctx)
        return numbers if len(numbers) > 1 else numbers[0]


_OPTIONS = [
    click.option("--fidelity", type=float, help="The budget, as the least fidelity allowed."),
    click.option("--l2", type=float, help="The budget, as an L2 distance."),
    click.option("--linf", type=Numbers(), help="The Linf budget, or one for each feature."),
    click.option("--scale", type=Numbers(), help="With --l2, the unit of each feature."),
    click.option(
        "--freeze",
        multiple=True,
        callback=split_names,
        metavar="A,B,…",
        help="Features that cannot change, by name or by number from 1.",
    ),
    click.option(
        "--bounds",
        type=(Numbers(), Numbers()),
        metavar="LOW HIGH",
        help="The range of the features. Each is one number, or one a feature between commas.",
    ),
]
NAMES = ("fidelity", "l2", "linf", "scale", "freeze", "bounds")


def threat_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options that `make_threat` takes."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def _without_frozen(sizes: Any, freeze: list[str] | None, features: Features) -> Any:
    if not freeze:
        return sizes
    names = [name.casefold() for name in features.names or ()]
    result = list(sizes) if isinstance(sizes, list) else [sizes] * features.width
    for name in freeze:
        if name.casefold() in names:
            number = names.index(name.casefold())
        elif name.isdigit() and 0 < int(name) <= features.width:
            number = int(name) - 1
        else:
            raise InputError(f"--freeze names {name!r}, which is not one of the features.")
        result[number : number + 1] = [0.0]
    return result


def make_threat(
    features: Features,
    fidelity: float | None,
    l2: float | None,
    linf: Any,
    scale: Any,
    freeze: list[str] | None,
    bounds: Any,
) -> Threat | None:
    """The threat for the options that were given; None if there were none."""
    from qadv_qiskit.threats import L2, Fidelity, Linf

    budgets = sum(level is not None for level in (fidelity, l2, linf))
    if budgets > 1 or (bounds and not budgets):
        raise InputError("Give one of --fidelity, --l2 and --linf; --bounds goes with one of them.")
    if (scale is not None and l2 is None) or (freeze and l2 is None and linf is None):
        raise InputError("--scale goes with --l2, and --freeze with --l2 or --linf.")
    if linf is not None:
        return Linf(_without_frozen(linf, freeze, features), bounds=bounds)
    if l2 is not None:
        scale = 1.0 if scale is None and freeze else scale
        return L2(l2, scale=_without_frozen(scale, freeze, features), bounds=bounds)
    return None if fidelity is None else Fidelity(fidelity, bounds=bounds)
