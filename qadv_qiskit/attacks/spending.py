"""Pricing a piece of work by running it on engines that only count, and holding it to the caps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from qadv_qiskit.engines.base import Engine
from qadv_qiskit.engines.usage import Usage

# Work on some engines, which it is given in the order in which they were named.
Work = Callable[..., object]


def _prices(work: Work, engines: tuple[Engine, ...]) -> dict[Engine, Usage]:
    if all(engine.simulates for engine in engines):
        return dict.fromkeys(engines, Usage())
    counters = {engine: engine.counting() for engine in engines}
    work(*(counters[engine] for engine in engines))
    return {engine: counter.usage for engine, counter in counters.items()}


def price(work: Work, *engines: Engine) -> Usage:
    """The most that `work` could use on all the engines together."""
    return sum(_prices(work, engines).values(), Usage())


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
