"""Spreading chunks of rows over the processor's cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")
MAX_THREADS = 4  # more would only queue for the interpreter's lock


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def keep_heap() -> None:
    """Have glibc reuse freed arrays, which it otherwise returns to the system and faults in again.

    It keeps blocks up to the size of the largest one freed, to 32 MB. This one is never touched.
    """
    np.empty(30 << 20, np.uint8)


def each(work: Callable[[slice], Result], parts: Sequence[slice]) -> list[Result]:
    """`work` on every part, in order. Several parts share the threads that BLAS is allowed."""
    if len(parts) > 1:
        threads = min([MAX_THREADS, *(library["num_threads"] for library in _blas().info())])
        if threads > 1:
            with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
                return list(pool.map(work, parts))
    return [work(part) for part in parts]
