"""One attack, with its options checked."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qadv_qiskit.errors import InputError, check_count, check_number
from qadv_qiskit.models.features import Features
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.search.effort import Effort
from qadv_qiskit.search.goal import Goal
from qadv_qiskit.search.search import Search
from qadv_qiskit.search.target import Target
from qadv_qiskit.threats import Threat


@dataclass(frozen=True, eq=False)
class Options:
    """The arguments of `attack` that shape the search."""

    method: str = "auto"
    steps: int | None = None
    restarts: int | None = None
    epsilon: float | None = None
    k: int | None = None
    features: Any = None
    effort: int | None = None

    def __post_init__(self) -> None:
        for name, least in (("steps", 1), ("restarts", 1), ("k", 1), ("effort", 0)):
            if (value := getattr(self, name)) is not None:
                check_count(name, value, least)
        if self.epsilon is not None:
            check_number("epsilon", self.epsilon)
        sparse_options = (self.k is not None) + (self.features is not None)
        allowed = {"sparse": (1,), "auto": (0, 1)}.get(self.method, (0,))
        if sparse_options not in allowed or (sparse_options and self.epsilon is not None):
            raise InputError(
                'method="sparse" takes either k or features, and no other method does.'
            )
        if self.epsilon is not None and self.method not in ("auto", "step"):
            raise InputError('epsilon goes with method="step".')

    @property
    def is_sparse(self) -> bool:
        """Whether only some features may change."""
        return self.k is not None or self.features is not None

    @property
    def is_default(self) -> bool:
        """Whether the user left the choice and the length of the search open."""
        return self.method == "auto" and not (self.is_sparse or self.is_tuned)

    @property
    def is_tuned(self) -> bool:
        """Whether the user set the length of the search."""
        return self.steps is not None or self.restarts is not None


def column_numbers(features: Any, known: Features, width: int) -> Array:
    """The numbers of some columns that are given by number or by name."""
    names = known.names or ()
    listed = np.asarray(features, object).tolist() if np.ndim(features) == 1 else []
    chosen = np.array([names.index(item) if item in names else item for item in listed])
    valid = chosen.dtype.kind in "iu" and len(set(chosen)) == len(chosen) > 0
    if not valid or chosen.min() < 0 or chosen.max() >= width:
        raise InputError(f"features must be distinct column numbers below {width}, or their names.")
    return chosen


def goal_for(target: Target, y: Any, aim: Any, count: int) -> Goal:
    """The goal for these labels and, if given, one label to aim at or one for each row."""
    if aim is None:
        return Goal(target.targets(y, count))
    aims = [aim] * count if np.ndim(aim) == 0 else aim
    return Goal(target.targets(y, count), target.targets(aims, count))


@dataclass(frozen=True, eq=False)
class Task:
    """What a method needs to make examples.

    Attributes:
        threat: None only for the paper's step of a given `epsilon`.
        transfers: Whether another model or engine will judge the examples. Those on the very
            boundary would then fail, so the search does not stop at its first win.
    """

    target: Target
    rows: Array
    goal: Goal
    threat: Threat | None
    options: Options
    random: np.random.Generator
    transfers: bool = False

    def __getitem__(self, index: Array) -> Task:
        target, rows, goal = self.target.for_rows(index), self.rows[index], self.goal[index]
        return replace(self, target=target, rows=rows, goal=goal)

    def search(self, usual: Effort | None = None) -> Search:
        """The gradient search at the `usual` effort, or at the user's, which is spent in full."""
        assert self.threat is not None
        effort, options = usual or Effort.usual(self.target, self.threat), self.options
        if options.is_tuned:
            effort = Effort(options.steps or effort.steps, options.restarts or effort.restarts)
        k = options.k and min(options.k, self.rows.shape[1])
        stop_early = effort.steps > 1 and not self.transfers
        return Search(self.target, self.threat, self.random, effort, stop_early, k)
