"""Spreading chunks of rows over the processor's cores, and leaving the process as it was."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from types import FrameType
from typing import NamedTuple, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from qadv_qiskit.numerics.rows import Array, chunks

Result = TypeVar("Result")
MAX_THREADS = 4  # more would only queue for the interpreter's lock
WORTH_SHARING = 5e7  # multiply-adds, past which even one chunk is split between threads

# Notebooks, debuggers, progress bars and process pools keep threads that do no arithmetic.
_HOUSEKEEPING = (
    "ipykernel",
    "IPython",
    "debugpy",
    "pydevd",
    "_pydev",
    "tqdm",
    "joblib.externals.loky",
    "multiprocessing.queues",
)
# A pool's idle workers, such as Qiskit's primitives leave behind, wake only if another thread asks.
_WAITING_FOR_WORK = {("concurrent.futures.thread", "_worker"), ("multiprocessing.pool", "worker")}


class _Team(NamedTuple):
    """How many threads share the work, the caller included, and the pool of the others."""

    size: int
    pool: ThreadPoolExecutor | None = None


class _ThisThread(threading.local):
    team: _Team | None = None


_this_thread = _ThisThread()


@cache
def _blas() -> ThreadpoolController:
    """Those that have threads. Aer brings one that has none, which is no limit of the user's."""
    found = ThreadpoolController().select(user_api="blas")
    threaded = [item for item in found.info() if item.get("threading_layer") != "disabled"]
    return found.select(filepath=[item["filepath"] for item in threaded])


def _may_compute(frame: FrameType | None) -> bool:
    """Whether the thread that stands at this frame could use BLAS before we are done."""
    calls = []  # innermost first
    while frame is not None:
        if (module := frame.f_globals.get("__name__", "")) != "threading":
            calls.append((module, frame.f_code.co_name))
        frame = frame.f_back
    if not calls or calls[0] in _WAITING_FOR_WORK:
        return False
    outermost_module, _ = calls[-1]
    return not outermost_module.startswith(_HOUSEKEEPING)


def _others_may_compute() -> bool:
    others = [thread for thread in threading.enumerate() if thread.ident != threading.get_ident()]
    frames = sys._current_frames() if others else {}
    return any(_may_compute(frames.get(thread.ident or 0)) for thread in others)


def _work_alone() -> None:
    _this_thread.team = _Team(1)


@contextmanager
def serial_blas() -> Iterator[int]:
    """Give BLAS's threads to `each` for a while, and yield their number.

    BLAS's threads spin while they wait for each other. On a busy machine that makes a loop of small
    products ten times slower. But their number is set for the whole process, so it is left alone
    where another thread might notice. No thread started here outlives the outermost context.
    """
    if _this_thread.team is not None:
        yield _this_thread.team.size
        return
    allowed = min([MAX_THREADS, *(library.num_threads for library in _blas().lib_controllers)])
    with ExitStack() as stack:
        team = _Team(1)
        if allowed > 1 and not _others_may_compute():
            stack.enter_context(_blas().limit(limits=1))
            pool = ThreadPoolExecutor(allowed - 1, "qadv", initializer=_work_alone)
            team = _Team(allowed, stack.enter_context(pool))
        stack.callback(setattr, _this_thread, "team", None)
        _this_thread.team = team
        yield team.size


def each(work: Callable[[slice], Result], parts: Sequence[slice]) -> list[Result]:
    """`work` on every part, in order. Several parts share the threads that BLAS is allowed."""
    if len(parts) <= 1:
        return [work(part) for part in parts]
    waiting = iter(range(len(parts)))
    results: dict[int, Result] = {}

    def take_parts() -> None:
        try:
            for index in waiting:
                results[index] = work(parts[index])
        finally:  # after an error or Ctrl-C, the other threads start nothing more
            deque(waiting, maxlen=0)

    with serial_blas() as threads:
        team = _this_thread.team
        pool = team.pool if team else None
        others = min(threads, len(parts)) - 1
        helpers = [pool.submit(take_parts) for _ in range(others)] if pool else []
        _work_alone()  # or an `each` inside this one would queue behind the busy pool
        try:
            take_parts()
        finally:
            _this_thread.team = team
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
