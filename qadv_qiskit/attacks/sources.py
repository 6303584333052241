"""Where an attack's gradients come from: circuits for each row, or the model measured once."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from qadv_qiskit.attacks.methods import Made, choose_method
from qadv_qiskit.attacks.task import Task
from qadv_qiskit.engines.base import Engine
from qadv_qiskit.engines.factory import EXACT
from qadv_qiskit.engines.measured.model import METHOD
from qadv_qiskit.engines.results import Measurement
from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.search.target import ModelTarget


@dataclass(frozen=True)
class GradientSource:
    """The choice for one classifier on one engine. It serves any number of attacks on its rows.

    Attributes:
        name: The gradient method.
        measurement: The model as it was measured, if that is the method.
    """

    name: str
    measurement: Measurement | None = None

    @property
    def usage(self) -> Usage:
        """What was used in advance of any attack."""
        return Usage() if self.measurement is None else self.measurement.usage

    def make_examples(self, task: Task) -> Made:
        """Run the task's method."""
        if self.measurement is None:
            return choose_method(task).make(task)
        # Steps are now free. The device judges, so examples go well past the boundary.
        free = replace(task, target=ModelTarget(self.measurement.model, EXACT), transfers=True)
        made = choose_method(free).make(free)
        made.tally.significant &= self.measurement.significant
        return made


def choose_source(task: Task) -> GradientSource:
    """Measure the model now, if the engine finds that cheaper than the task's own circuits."""
    engine, model = task.target.engine, task.target.model
    if engine.simulates:
        return GradientSource("exact")
    if model is None:
        return GradientSource("per-row")
    if task.threat is not None and task.threat.moves is not None:  # which leave the real states
        return GradientSource("per-row")

    def rehearse(counter: Engine) -> None:
        counted = replace(task, target=task.target.on(counter), random=np.random.default_rng(0))
        choose_method(counted).make(counted)

    batch = model.batch(task.rows)
    if engine.should_measure(model, batch, lambda: engine.cost(rehearse)):
        return GradientSource(METHOD, engine.measure(model, batch))
    return GradientSource(engine.gradient_method(model))
