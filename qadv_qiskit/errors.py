"""The package's errors, and the argument checks that raise them."""

from collections.abc import Iterable
from difflib import get_close_matches
from math import inf, isfinite
from numbers import Integral, Real


class QadvError(Exception):
    """The base of every error that this package raises.

    Example:
        >>> import qadv_qiskit as qa
        >>> try:
        ...     qa.Fidelity(90)
        ... except qa.QadvError as error:
        ...     print(error)
        The fidelity must be a finite number from 0 to 1, got 90.
    """


class InputError(QadvError, ValueError):
    """An argument has a value that cannot be used."""


class InputTypeError(QadvError, TypeError):
    """An argument has the wrong type."""


class SizeError(InputError):
    """The job is past a stated size limit."""


class FileError(InputError):
    """A file is missing, damaged, ambiguous or of a newer format."""


class BudgetError(QadvError):
    """The work would pass the cap on QPU time. None of it was sent."""


class ServiceError(QadvError):
    """IBM Quantum refused a request or could not be reached."""


class JobError(ServiceError):
    """A job failed, was cancelled, or outlasted the wait."""


def not_fitted(estimator: object) -> InputError:
    """The error for an estimator that has not been fitted."""
    return InputError(f"This {type(estimator).__name__} is not fitted yet. Call fit first.")


def suggestion(word: object, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to `word`, and lists them all."""
    names = list(choices)
    folded = {name.lower(): name for name in names}
    near = get_close_matches(str(word).lower(), folded, n=1)
    return (
        f"Did you mean {folded[near[0]]!r}? " if near else ""
    ) + f"Choose from: {', '.join(names)}."


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    """Refuse a value that is not one of `choices`."""
    names = list(choices)
    if value not in names:
        raise InputError(f"Unknown {name} {value!r}. {suggestion(value, names)}")


def check_count(name: str, value: object, least: int = 1) -> int:
    """`value` as a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, got {value!r}.")
    return int(value)


def check_number(name: str, value: object, low: float = 0.0, high: float = inf) -> float:
    """`value` as a finite float from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputTypeError(f"{name} must be a number, got {value!r}.")
    number = float(value)
    if not (isfinite(number) and low <= number <= high):
        span = f"at least {low:g}" if high == inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be a finite number {span}, got {value!r}.")
    return number
