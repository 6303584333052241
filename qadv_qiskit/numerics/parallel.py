"""Spreading chunks of rows over the processor's cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from qadv_qiskit.numerics.rows import Array, chunks

Result = TypeVar("Result")
MAX_THREADS = 4  # more would only queue for the interpreter's lock
WORTH_SHARING = 5e7  # multiply-adds, past which even one chunk is split between threads
_holding, _allowed = threading.Lock(), 1


@cache
def _blas() -> ThreadpoolController:
    """Those that have threads. Aer brings one that has none, which is no limit of the user's."""
    found = ThreadpoolController().select(user_api="blas")
    threaded = [item for item in found.info() if item.get("threading_layer") != "disabled"]
    return found.select(filepath=[item["filepath"] for item in threaded])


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


@contextmanager
def serial_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and give the number that it was allowed, for `each` to use.

    BLAS's threads spin while they wait for each other. On a busy machine that makes a loop of small
    products ten times slower. Where contexts nest or overlap, the first holds it for all.
    """
    global _allowed
    if not _holding.acquire(blocking=False):
        yield _allowed
        return
    try:
        _allowed = min([MAX_THREADS, *(item.num_threads for item in _blas().lib_controllers)])
        with _blas().limit(limits=1):
            yield _allowed
    finally:
        _holding.release()


def each(work: Callable[[slice], Result], parts: Sequence[slice]) -> list[Result]:
    """`work` on every part, in order. Several parts share the threads that BLAS is allowed."""
    if len(parts) <= 1:
        return [work(part) for part in parts]
    waiting, results = iter(range(len(parts))), {}

    def drain() -> None:
        try:
            for index in waiting:
                results[index] = work(parts[index])
        finally:  # after an error or Ctrl-C, the other threads start nothing more
            deque(waiting, maxlen=0)

    with serial_blas() as threads:
        helpers = [_pool(os.getpid()).submit(drain) for _ in range(min(threads, len(parts)) - 1)]
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[index] for index in range(len(parts))]


def product(rows: Array, matrix: Array, out: Array | None = None) -> Array:
    """rows @ matrix, on these threads if it is large."""
    work = len(rows) * matrix.size
    if work < WORTH_SHARING:
        return np.matmul(rows, matrix, out=out)
    if out is None:
        out = np.empty((len(rows), matrix.shape[1]), np.result_type(rows, matrix))
    pieces = 2 if work < 2 * WORTH_SHARING else MAX_THREADS
    parts = chunks(len(rows), -(-len(rows) // pieces))
    each(lambda part: np.matmul(rows[part], matrix, out=out[part]), parts)
    return out
