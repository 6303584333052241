"""Hardening a kernel machine. It has no weights in its circuit, so it is fitted again."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from qadv_qiskit.certificates.certificate import Certificate
from qadv_qiskit.engines.exact.simulators import simulator_for
from qadv_qiskit.engines.factory import EXACT
from qadv_qiskit.interop.kernels import KernelReader
from qadv_qiskit.interop.readers import as_model, innermost, with_innermost
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.search.effort import Effort
from qadv_qiskit.search.goal import Goal
from qadv_qiskit.search.search import Search
from qadv_qiskit.search.target import ModelTarget
from qadv_qiskit.threats import Threat

_ROUNDS = 4
_MOST_ROWS = 5000  # in a fit, whose kernel matrix grows with their square
_SELECTION_EFFORT = 200
_CLEAN_WORTH = 2.0  # a point of clean accuracy, in points of robust accuracy


def is_kernel_machine(clf: Any) -> bool:
    """Whether the classifier, or the one that a Pipeline or search ends in, is one."""
    return KernelReader().accepts(innermost(clf))


def _refit(machine: Any, model: Model, values: Array, labels: Array) -> Any:
    """The machine fitted on other values. The simulator gives the kernel that its own would."""
    if not hasattr(machine, "dual_coef_"):  # Pegasos asks its kernel only for what it needs
        return copy.copy(machine).fit(values, labels)
    states = simulator_for(model).final_states(values)
    fitted = copy.copy(machine)
    fitted.kernel = lambda *_: np.abs(states @ states.conj().T) ** 2
    fitted.fit(values, labels)
    fitted.kernel = machine.kernel
    return fitted


def harden_kernel_machine(
    clf: Any, rows: Array, labels: Array, threat: Threat, seed: Any
) -> tuple[Any, bool]:
    """A classifier like `clf`, fitted on the rows and on rounds of examples against it.

    Returns the candidate that is proved most robust on a sixth of the rows, which is held out, and
    whether that is better than `clf`.
    """
    random, model = np.random.default_rng(seed), as_model(clf)
    targets, order = model.targets(labels, len(rows)), random.permutation(len(rows))
    held = order[: len(rows) // 6] if len(rows) >= 30 else order
    kept = (order[len(held) :] if len(rows) >= 30 else order)[: _MOST_ROWS // 2]

    def score(candidate: Any) -> float:
        proof = Certificate(
            as_model(candidate), rows[held], targets[held], effort=_SELECTION_EFFORT
        )
        return proof.robust_accuracy(threat) + _CLEAN_WORTH * float(proof.correct.mean())

    candidates, seen, goal = [clf], [rows[kept]], Goal(targets[kept])
    for _ in range(min(_ROUNDS, _MOST_ROWS // len(kept) - 1)):
        search = Search(ModelTarget(as_model(candidates[-1]), EXACT), threat, random, Effort(10))
        seen.append(search.examples(rows[kept], goal))
        values = model.preprocessing.apply(np.concatenate(seen))
        machine = _refit(innermost(clf), model, values, np.tile(model.classes[goal.own], len(seen)))
        candidates.append(with_innermost(clf, machine))
    best = max(candidates, key=score)
    return best, best is not clf
