"""Outputs and gradients from circuits that load each row."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from qadv_qiskit.circuits.loading import Loader
from qadv_qiskit.engines.base import Work
from qadv_qiskit.engines.execution.executor import Executor
from qadv_qiskit.engines.execution.jobs import MAX_JOB_EXECUTIONS
from qadv_qiskit.engines.execution.profiles import Profile
from qadv_qiskit.engines.measured import precision
from qadv_qiskit.engines.measured.approximation import choose_dropped
from qadv_qiskit.engines.measured.assembly import assemble_gradient
from qadv_qiskit.engines.measured.loss_errors import loss_mix
from qadv_qiskit.engines.measured.methods import PLANS, row_method, runnable
from qadv_qiskit.engines.measured.observables import identity_terms
from qadv_qiskit.engines.measured.plans.outputs import plan_outputs
from qadv_qiskit.engines.measured.plans.plan import Answer, Plan, Reading, Request
from qadv_qiskit.engines.measured.plans.shifts import plan_shifts
from qadv_qiskit.engines.results import Gradient, Outputs, Usage
from qadv_qiskit.models.encodings import Batch
from qadv_qiskit.models.losses import Loss
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array


def _gives_outputs(request: Request) -> bool:
    """Whether the gradient's own circuits also give the model's one output."""
    model = request.model
    return len(model.readout) == 1 and model.inputs is None and request.features is None


@dataclass(frozen=True)
class RowCircuits:
    """An engine's work a row at a time. Its methods are those of `Engine`.

    Attributes:
        shots: For each circuit.
        dropped: As in `Loader`; None to choose it for each call.
    """

    executor: Executor
    profile: Profile
    shots: int | None
    dropped: int | None

    def _method(self, model: Model) -> str:
        return row_method(self.profile.gradient, model)

    def pays_by_feature(self, model: Model) -> bool:
        # Behind preprocessing, one feature moves every gate angle.
        separable = model.encoding.is_state or model.preprocessing.matrix is None
        return separable and self._method(model) != "echo"

    def request(
        self, model: Model, batch: Batch, work: Work, features: Array | None, worst: bool = False
    ) -> Request:
        """The question for a plan. With `worst`, for any rows of this shape."""
        model = runnable(model, batch, work)
        request = replace(
            Request.for_outputs(model, batch.values, self.shots),
            features=features if features is not None and self.pays_by_feature(model) else None,
            step=self.profile.step,
            line=self.executor.device.target is not None,
            shrink=self.profile.gradient == "auto" and self.profile.quality is None,
        )
        return request if worst else replace(request, dropped=self._choose_dropped(request, work))

    def _choose_dropped(self, request: Request, work: Work) -> int:
        """How many qubits to load unentangled."""
        if self.dropped is not None:
            return self.dropped
        model, errors = request.model, self.executor.device.errors
        gate_error = 0.0 if errors is None else errors.typical_gate()
        if model.inputs is not None or self.profile.loading == "exact" or not gate_error:
            return 0
        method = self._method(model) if work in ("jacobian", "loss") else None
        # Differences and single features are read off small changes, which loading must keep.
        if method == "finite-difference" or request.features is not None:
            return 0
        tested, passes = method is not None, 2 if method == "echo" else 1
        shots = self.shots if tested else self.profile.shots
        dropped = choose_dropped(
            Loader(model.num_qubits, ancilla=tested, line=True),
            request.encoding.pad(request.values),
            self.profile.loading,
            shots=shots,
            gate_error=gate_error,
            other_gates=passes * sum(len(gate.qubits) > 1 for gate in model.gates.gates),
        )
        question = f"{model.gates.digest} {tested} {passes} {shots} {self.profile.loading}"
        return self.executor.pin(dropped, question, request.values)

    def _plan(self, request: Request, work: Work) -> Plan[Any]:
        if work == "outputs":
            return plan_outputs(request)
        if work != "weights":
            return PLANS[self._method(request.model)](request)
        outputs, shifts = plan_outputs(request), plan_shifts(request, weights=True)
        split = len(outputs.pubs)
        return Plan(
            outputs.pubs + shifts.pubs,
            lambda found: (
                outputs.finish(found[:split])[0],
                shifts.finish(found[split:]).gradients,
            ),
        )

    def price(
        self,
        model: Model,
        batch: Batch,
        work: Work,
        features: Array | None = None,
        worst: bool = False,
    ) -> Usage:
        request = self.request(model, batch, work, features, worst)
        usage = self.executor.price(self._plan(request, work).pubs, self.shots)
        if work == "loss" and not _gives_outputs(request):
            usage += self.price(model, batch, "outputs", worst=worst)
        return usage

    def _run(self, plan: Plan[Answer]) -> tuple[Answer, Usage]:
        results, usage = self.executor.run(plan.pubs, self.shots)
        return plan.finish(results), usage

    def outputs(self, model: Model, batch: Batch) -> Outputs:
        plan = plan_outputs(self.request(model, batch, "outputs", None))
        (values, covariance), usage = self._run(plan)
        return Outputs(values, covariance if self.shots else None, usage)

    def weight_jacobian(self, model: Model, batch: Batch) -> tuple[Array, Array]:
        return self._run(self._plan(self.request(model, batch, "weights", None), "weights"))[0]

    def _read(self, request: Request) -> tuple[Reading, Usage]:
        """Measure a gradient, in as many rounds as the profile's quality takes."""
        plan = self._plan(request, "jacobian")
        reading, usage = self._run(plan)
        if self.profile.quality is None or self.shots is None or not plan.pubs:
            return reading, usage

        def measure(samples: Array, shots: int) -> Reading | None:
            nonlocal usage
            features = None if request.features is None else request.features[samples]
            some = replace(request, values=request.values[samples], mix=request.mix[samples])
            plan = self._plan(replace(some, shots=shots, features=features), "jacobian")
            if not self.executor.budget.has_spare(self.executor.price(plan.pubs, shots)):
                return None
            results, more = self.executor.run(plan.pubs, shots, planned=False)
            usage += more
            return plan.finish(results)

        # Executions for each sample and each shot a circuit.
        cost = usage.shots / len(request.values) / self.shots
        precision.refine(
            reading,
            measure,
            goal=self.profile.quality,
            shots=self.shots,
            most=int(self.profile.max_shots / cost),
            round_limit=MAX_JOB_EXECUTIONS // 5,
        )
        return reading, usage

    def input_gradient(
        self,
        model: Model,
        batch: Batch,
        loss: Loss | None,
        targets: Array | None,
        features: Array | None,
    ) -> Gradient:
        work: Work = "jacobian" if loss is None else "loss"
        request, outputs = self.request(model, batch, work, features), None
        if loss is not None and targets is not None and not _gives_outputs(request):
            outputs = self.outputs(model, batch)
            if len(model.readout) > 1:
                request = request.with_mix(loss_mix(loss, outputs, targets))
        reading, usage = self._read(request)
        if outputs is not None:
            usage += outputs.usage
        elif _gives_outputs(request):
            assert reading.sums is not None and reading.sum_variances is not None
            covariance = reading.sum_variances[..., None] if self.shots else None
            outputs = Outputs(reading.sums + identity_terms(model.readout), covariance)
        method = self._method(model)
        return assemble_gradient(request, batch, reading, outputs, loss, targets, usage, method)
