"""Hardening a kernel machine. It has no weights in its circuit, so it is fitted again."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from qadv_qiskit.engines.exact.simulators import simulator_for
from qadv_qiskit.errors import InputError
from qadv_qiskit.interop.kernels import KernelReader
from qadv_qiskit.interop.readers import as_model, innermost, with_innermost
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.progress import tracked
from qadv_qiskit.search.goal import Goal
from qadv_qiskit.training.task import Task

_ROUNDS = 4
_MOST_ROWS = 5000  # in a fit, whose kernel matrix grows with their square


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


def refitted(clf: Any, task: Task) -> list[Any]:
    """Classifiers like `clf`. Each is fitted on the rows, and on examples against those before it.

    `task.steps` is the most that are made.
    """
    if not task.engine.simulates:
        raise InputError("A kernel machine is hardened on the exact engine. Leave engine= out.")
    model, count = task.model, _MOST_ROWS // 2
    rows, goal = task.rows[:count], Goal(task.targets[:count])
    classifiers, seen = [clf], [rows]
    rounds = min(task.steps or _ROUNDS, _MOST_ROWS // len(rows) - 1)
    for _ in tracked(range(rounds), "refitting", task.progress):
        search = replace(task, model=as_model(classifiers[-1])).search(10)
        seen.append(search.examples(rows, goal))
        values = model.preprocessing.apply(np.concatenate(seen))
        machine = _refit(innermost(clf), model, values, np.tile(model.classes[goal.own], len(seen)))
        classifiers.append(with_innermost(clf, machine))
    return classifiers[1:]
