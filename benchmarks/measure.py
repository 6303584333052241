"""Timing and printing."""

import gc
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from time import perf_counter
from typing import Any


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """What `work` returns, and its seconds."""
    start = perf_counter()
    return work(), perf_counter() - start


def once(work: Callable[[], Any]) -> float:
    return timed(work)[1]


def race(
    entrants: Mapping[Any, Callable[[], Any]], seconds: float = 1.0, rounds: int = 3
) -> dict[Any, float]:
    """Each one's best time. They take turns, so that a busy spell of the machine hits all alike.

    The first call counts only if it takes over two seconds, when warming up hardly matters. So
    what has to compile for longer must have been called before.
    """
    gc.collect()
    first = {name: once(work) for name, work in entrants.items()}
    best = {name: time if time > 2 else float("inf") for name, time in first.items()}
    for _ in range(rounds):
        for name, work in entrants.items():
            start = perf_counter()
            while first[name] <= 2:
                best[name] = min(best[name], once(work))
                if perf_counter() - start > seconds / rounds:
                    break
    return best


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{1e3 * seconds:.0f} ms" if seconds >= 0.01 else f"{1e3 * seconds:.2g} ms"


def ratio(value: float) -> str:
    return f"{value:,.0f}×" if value >= 10 else f"{value:.1f}×"


def table(heads: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n| {' | '.join(heads)} |\n|{'---|' * len(heads)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def quiet_jax() -> None:
    os.environ.setdefault("JAX_ENABLE_X64", "1")
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
