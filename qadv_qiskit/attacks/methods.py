"""The ways to make examples. None judges its own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from qadv_qiskit.attacks.task import Task, column_numbers
from qadv_qiskit.certificates.certifiers import ATTACK, CERTIFIERS, decide
from qadv_qiskit.certificates.nearest import optimal_examples
from qadv_qiskit.certificates.problem import Problem
from qadv_qiskit.engines.exact.simulators import can_simulate
from qadv_qiskit.engines.factory import EXACT
from qadv_qiskit.errors import InputError, check_choice
from qadv_qiskit.models.losses import Squared
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.search.effort import Effort
from qadv_qiskit.search.search import Tally
from qadv_qiskit.search.universal import shifted, universal_move

# The boxes a row that the default attack lets the certifiers spend on finding more examples.
ATTACK_EFFORT = 16


class Made(NamedTuple):
    """What a method returns. `perturbation` is the shared move of a universal attack."""

    examples: Array
    tally: Tally
    perturbation: Array | None = None


class Method(ABC):
    """One way to make examples."""

    name: ClassVar[str]
    iterates: ClassVar[bool] = True

    def obstacle(self, task: Task) -> str | None:
        """Why the method does not apply, if it does not."""
        return None

    @abstractmethod
    def make(self, task: Task) -> Made:
        """An example for each row."""


class Pgd(Method):
    """Projected ascent with momentum and restarts."""

    name = "pgd"

    def make(self, task: Task) -> Made:
        search = task.search()
        return Made(search.examples(task.rows, task.goal), search.tally)


class Step(Method):
    """The paper's one step: to the edge of the budget, or by `epsilon` times the gradient."""

    name, iterates = "step", False

    def make(self, task: Task) -> Made:
        if task.options.epsilon is None:
            search = task.search(Effort(1, 1))
            return Made(search.examples(task.rows, task.goal), search.tally)
        target, goal = task.target, task.goal
        sign, classes = (1, goal.own) if goal.aims is None else (-1, goal.aims)
        found = target.loss_gradient(task.rows, Squared(target.decision), classes)
        examples = task.rows + sign * task.options.epsilon * np.nan_to_num(found.values)
        if task.threat is not None:
            examples = task.threat.project(task.rows, examples, target.space)
        return Made(examples, Tally(found.usage, bool(found.significant.all())))


def _not_in_features(task: Task) -> str | None:
    if task.threat is not None and task.threat.moves:
        return f"{task.threat.name} does not change features"
    return None


class Sparse(Method):
    """Projected ascent on `k` features, or on those named."""

    name = "sparse"

    def obstacle(self, task: Task) -> str | None:
        return _not_in_features(task)

    def make(self, task: Task) -> Made:
        search = task.search(None if task.target.engine.simulates else Effort(1, 1))
        chosen, (count, width) = task.options.features, task.rows.shape
        if chosen is not None:
            numbers = column_numbers(chosen, task.target.features, width)
            chosen = np.broadcast_to(numbers, (count, len(numbers)))
        return Made(search.examples(task.rows, task.goal, chosen), search.tally)


class Universal(Method):
    """One perturbation for every row."""

    name = "universal"

    def obstacle(self, task: Task) -> str | None:
        return _not_in_features(task)

    def make(self, task: Task) -> Made:
        search = task.search()
        move = universal_move(search, task.rows, task.goal)
        parts = task.target.engine.parts(task.rows)
        examples = np.concatenate([shifted(search, task.rows[part], move) for part in parts])
        return Made(examples, search.tally, move)


def _standing(task: Task) -> tuple[Array, Problem]:
    """The rows on which the exact model does not meet the goal yet, and their problem."""
    model, exact = task.target.model, task.target.on(EXACT)
    assert model is not None and task.threat is not None
    winners = exact.winners(exact.outputs(task.rows).values)
    numbers = np.flatnonzero(~task.goal.met(winners))
    effort = ATTACK_EFFORT if task.options.effort is None else task.options.effort
    rows = task.rows[numbers]
    return numbers, Problem(model, rows, winners[numbers], task.threat, effort, seed=task.random)


def _no_certificate(task: Task) -> str | None:
    if task.target.model is None or not can_simulate(task.target.model):
        return "it needs a Model that can be simulated"
    if task.goal.aims is not None and len(task.target.classes) > 2:
        return "it cannot aim at one of several rivals"
    return None


class Optimal(Method):
    """Towards the certificate's nearest wrong state, and past it as far as the budget allows."""

    name, iterates = "optimal", False

    def obstacle(self, task: Task) -> str | None:
        if not task.target.takes_states:
            return "it needs an amplitude-encoded model"
        if not task.target.engine.simulates:
            return "it runs on the exact engine (to judge it on another, pass judge_engine=)"
        if task.threat is None or not task.threat.is_isotropic(task.target.space):
            return "it needs Fidelity or L2 with no bounds, and no scaling of the features"
        return _no_certificate(task)

    def make(self, task: Task) -> Made:
        examples, (numbers, problem) = task.rows.copy(), _standing(task)
        if len(numbers):
            examples[numbers] = optimal_examples(problem)
        return Made(examples, Tally())


class PgdWithProofs(Pgd):
    """Projected ascent on the rows that are not proved robust, then the certifiers' own search."""

    def obstacle(self, task: Task) -> str | None:
        return _no_certificate(task) if task.target.engine.faithful else "proofs ignore its noise"

    def make(self, task: Task) -> Made:
        examples, (numbers, problem) = task.rows.copy(), _standing(task)
        if task.target.engine.simulates:
            examples[numbers] = decide(problem).examples
            return Made(examples, Tally())
        quick = CERTIFIERS[: CERTIFIERS.index(ATTACK)]
        wanted = np.ones(len(examples), bool)
        wanted[numbers] = ~decide(replace(problem, seed=0), quick).proved
        if not wanted.any():
            return Made(examples, Tally())
        examples[wanted], tally, _ = super().make(task[np.flatnonzero(wanted)])
        return Made(examples, tally)


METHODS = {method.name: method for method in (Step(), Pgd(), Optimal(), Sparse(), Universal())}


def _automatic(task: Task) -> Method:
    options = task.options
    if options.epsilon is not None:
        return Step()
    if options.is_sparse:
        return Sparse()
    if options.is_tuned or task.transfers:
        return Pgd()
    return next(m for m in (Optimal(), PgdWithProofs(), Pgd()) if m.obstacle(task) is None)


def choose_method(task: Task) -> Method:
    """The method that the options name, or the strongest that applies."""
    name = task.options.method
    check_choice("method", name, ("auto", *METHODS))
    method = _automatic(task) if name == "auto" else METHODS[name]
    if obstacle := method.obstacle(task):
        raise InputError(f'method="{name}" does not apply here: {obstacle}. Use "pgd".')
    if task.options.is_tuned and not method.iterates:
        raise InputError(f"steps and restarts do not apply to method={method.name!r}.")
    return method
