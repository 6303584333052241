"""Spreading chunks of rows over the processor's cores."""

import os
from collections import deque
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
def _pool(process: int) -> ThreadPoolExecutor:
    """Starting threads costs as much as a small job. A forked process needs its own."""
    return ThreadPoolExecutor(MAX_THREADS - 1, "qadv")


@cache
def keep_heap() -> None:
    """Have glibc reuse freed arrays, which it otherwise returns to the system and faults in again.

    It keeps blocks up to the size of the largest one freed, to 32 MB. This one is never touched.
    """
    np.empty(30 << 20, np.uint8)


def each(work: Callable[[slice], Result], parts: Sequence[slice]) -> list[Result]:
    """`work` on every part, in order. Several parts share the threads that BLAS is allowed."""
    threads = min(MAX_THREADS, len(parts))
    if threads > 1:
        threads = min([threads, *(library["num_threads"] for library in _blas().info())])
    if threads <= 1:
        return [work(part) for part in parts]
    waiting, results = iter(range(len(parts))), {}

    def drain() -> None:
        try:
            for index in waiting:
                results[index] = work(parts[index])
        finally:  # after an error or Ctrl-C, the other threads start nothing more
            deque(waiting, maxlen=0)

    with _blas().limit(limits=1):
        helpers = [_pool(os.getpid()).submit(drain) for _ in range(threads - 1)]
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[index] for index in range(len(parts))]
