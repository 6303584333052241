"""Pricing a piece of work by running it on engines that only count, and holding it to a budget."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from math import ceil, floor, log2

from qadv_qiskit.attacks.rounds import LEAST_SHOTS
from qadv_qiskit.engines.base import Engine
from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.errors import BudgetError, InputError, check_number

# Work on some engines, which it is given in the order in which they were named.
Work = Callable[..., object]

# A budget scales the shots by 2^(level/16). A rerun then finds its level, and so its jobs, again.
_LEVELS_AN_OCTAVE = 16
_MOST_SHOTS = 1 << 20  # a circuit
_GUESSES = 4  # from the last price, before bisection takes over


def _prices(work: Work, engines: tuple[Engine, ...]) -> dict[Engine, Usage]:
    if all(engine.simulates for engine in engines):
        return dict.fromkeys(engines, Usage())
    counters = {engine: engine.counting() for engine in engines}
    work(*(counters[engine] for engine in engines))
    return {engine: counter.usage for engine, counter in counters.items()}


def price(work: Work, *engines: Engine) -> Usage:
    """The most that `work` could use on all the engines together."""
    return sum(_prices(work, engines).values(), Usage())


def _scaled(engines: tuple[Engine, ...], level: int) -> tuple[Engine, ...]:
    factor = 2 ** (level / _LEVELS_AN_OCTAVE)
    scaled = {engine: engine.scaled(factor) if engine.shots else engine for engine in engines}
    return tuple(scaled[engine] for engine in engines)


def _highest_level(seconds_at: Callable[[int], float], limit: float, low: int, high: int) -> int:
    """The highest level from `low` to `high` that fits the limit, or `low` − 1 if none does."""
    fits, fails, level, tries = low - 1, high + 1, 0, 0
    while fails - fits > 1:
        level = min(max(level, fits + 1), fails - 1) if tries < _GUESSES else (fits + fails) // 2
        seconds = seconds_at(level)
        fits, fails = (level, fails) if seconds <= limit else (fits, level)
        level, tries = level + floor(_LEVELS_AN_OCTAVE * log2(limit / seconds)), tries + 1
    return fits


def fit_to_budget(work: Work, qpu_seconds: float | None, *engines: Engine) -> tuple[Engine, ...]:
    """The engines, with the most shots at which `work` is priced within `qpu_seconds`.

    Every part of the work is scaled alike, so measuring and judging keep their usual proportions.

    Raises:
        InputError: If the engines use no time on a device.
        BudgetError: If even the fewest shots would not fit.
    """
    if qpu_seconds is None:
        return engines
    limit = check_number("qpu_seconds", qpu_seconds)

    @cache
    def price_at(level: int) -> Usage:
        return price(work, *_scaled(engines, level))

    usual = price_at(0)
    if not usual.qpu_seconds:
        raise InputError(
            "qpu_seconds is time on a device, and this work takes none. Pass a device as the "
            'engine, or a fake one such as "fake_boston", with shots.'
        )
    paid = next(engine for engine in engines if engine.shots)
    assert paid.shots is not None
    low = min(ceil(_LEVELS_AN_OCTAVE * log2(LEAST_SHOTS / paid.shots)), 0)
    high = max(floor(_LEVELS_AN_OCTAVE * log2(_MOST_SHOTS / paid.shots)), 0)
    level = low - 1
    if limit > 0:
        level = _highest_level(lambda level: price_at(level).qpu_seconds, limit, low, high)
    if level < low:
        least = price_at(low)
        raise BudgetError(
            f"With the fewest shots, this would take about {least.qpu_seconds:,.1f} QPU seconds "
            f"({least.jobs:,} job(s), {least.circuits:,} circuit(s)), but qpu_seconds is "
            f"{limit:g}. It was not sent. Use fewer rows or steps, or raise qpu_seconds."
        )
    question = f"budget {limit!r} {usual.jobs} {usual.circuits} {usual.shots}"
    return _scaled(engines, paid.pin(level, question))


@contextmanager
def within_caps(work: Work, *engines: Engine) -> Iterator[None]:
    """A context for doing `work`, which is refused whole if it could pass an engine's cap."""
    prices = cache(lambda: _prices(work, engines))

    def price_on(engine: Engine) -> Callable[[], Usage]:
        return lambda: prices()[engine]

    with ExitStack() as stack:
        for engine in dict.fromkeys(engines):
            stack.enter_context(engine.operation(price_on(engine)))
        yield
