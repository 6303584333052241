"""The engine that measures: it turns questions into plans, and runs them through an executor."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from qadv_qiskit.circuits.gates import takes_data
from qadv_qiskit.circuits.loading import Loader
from qadv_qiskit.engines.base import Engine, Work
from qadv_qiskit.engines.execution.executor import Executor
from qadv_qiskit.engines.execution.jobs import MAX_JOB_EXECUTIONS
from qadv_qiskit.engines.execution.profiles import Profile
from qadv_qiskit.engines.measured import precision
from qadv_qiskit.engines.measured.approximation import choose_dropped
from qadv_qiskit.engines.measured.loss_errors import loss_mix, loss_reading
from qadv_qiskit.engines.measured.plans.differences import plan_differences
from qadv_qiskit.engines.measured.plans.echo import plan_echo
from qadv_qiskit.engines.measured.plans.hadamard import plan_hadamard
from qadv_qiskit.engines.measured.plans.outputs import plan_outputs
from qadv_qiskit.engines.measured.plans.plan import Answer, Plan, Reading, Request
from qadv_qiskit.engines.measured.plans.shifts import plan_shifts
from qadv_qiskit.engines.results import Gradient, Outputs, Usage
from qadv_qiskit.errors import InputError, SizeError
from qadv_qiskit.models.encodings import Batch
from qadv_qiskit.models.losses import Loss
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array, refuse_complex

MAX_LOADED_QUBITS = 14
# With less signal than this, what is measured is mostly the bias of the device's errors.
LEAST_SIGNAL = 0.02
_PLANS: dict[str, Callable[[Request], Plan[Reading]]] = {
    "echo": plan_echo,
    "hadamard": plan_hadamard,
    "finite-difference": plan_differences,
    "parameter-shift": plan_shifts,
}


def _runnable(model: Model, work: Work) -> Model:
    """The model, with any gate that has only a matrix bound to its weights."""
    if model.inputs is None and model.num_qubits > MAX_LOADED_QUBITS:
        raise SizeError(
            f"Loading {model.num_qubits} qubits takes {2 << model.num_qubits:,} parameterised "
            f"gates and about {2.0 ** (model.num_qubits - 14):,.0f} GB of memory. On circuits the "
            f"limit is {MAX_LOADED_QUBITS} qubits; use the exact engine."
        )
    for gate in model.gates.opaque:
        if work == "weights" or takes_data(gate):
            raise InputError(
                f"The gate {gate.operation.name!r} has no exact circuit while its parameters are "
                "free, so only the exact engine can vary them."
            )
    return model.frozen if model.gates.opaque else model


def _as_given(values: Array, request: Request, batch: Batch) -> Array:
    """Derivatives at unit rows, at the scale and the full width of the user's rows."""
    if request.features is not None:
        matrix = request.model.preprocessing.matrix
        full = np.zeros((*values.shape[:2], (batch.values if matrix is None else matrix).shape[1]))
        np.put_along_axis(full, request.features[:, None], values, axis=2)
        values = full
    return values / batch.norms[:, None, None]


class EstimatorEngine(Engine):
    """Aer, fake devices and IBM devices: they differ only in their executor.

    Attributes:
        gradient: The method asked for. Where it does not suit a model's encoding, the default
            for that encoding is used.
    """

    def __init__(self, name: str, profile: Profile, executor: Executor) -> None:
        self.name, self.profile, self.executor = name, profile, executor
        self.shots, self.gradient = profile.shots, profile.gradient
        errors = executor.device.errors
        self._gate_error = 0.0 if errors is None else errors.typical_gate()
        self.faithful = not executor.device.noisy
        self.noisy = self.shots is not None or not self.faithful
        self.real = profile.kind != "fake" and executor.device.rep_delay is not None

    def __repr__(self) -> str:
        return (
            f"Engine({self.name!r}, device={self.executor.device.name!r}, "
            f"gradient={self.gradient!r}, shots={self.shots})"
        )

    def __getstate__(self) -> dict[str, Any]:
        if self.real:
            raise InputError(
                "An engine for a real device cannot be pickled: it holds the account, and a copy "
                "would escape the cap. Keep it in one process, and use save() for models."
            )
        return vars(self)

    @property
    def spent_qpu_seconds(self) -> float:
        """What has been counted against `max_qpu_seconds` so far."""
        return self.executor.budget.spent

    def operation(self, price: Callable[[], Usage]) -> AbstractContextManager[None]:
        return self.executor.operation(price)

    def generator(self, seed: Any) -> np.random.Generator:
        # A rerun finds its jobs in the journal only if it makes the same choices.
        return super().generator(0 if seed is None and self.executor.journal else seed)

    def _method(self, model: Model) -> str:
        if self.gradient == "finite-difference":
            return self.gradient
        if model.inputs is not None:
            return "parameter-shift"
        return "hadamard" if self.gradient == "hadamard" else "echo"

    def pays_by_feature(self, model: Model) -> bool:
        # Behind preprocessing, one feature moves every gate angle.
        separable = model.encoding.is_state or model.preprocessing.matrix is None
        return separable and self._method(model) != "echo"

    def _request(
        self, model: Model, batch: Batch, work: Work, features: Array | None, worst: bool = False
    ) -> Request:
        refuse_complex(batch.values, "a circuit engine")
        model, count = _runnable(model, work), len(model.readout)
        request = Request(
            model,
            batch.values,
            np.broadcast_to(np.eye(count), (len(batch), count, count)),
            self.shots,
            features if self.pays_by_feature(model) else None,
            self.profile.step,
            line=self.executor.device.target is not None,
        )
        tested = work in ("jacobian", "loss")
        # Differences and single features are read off small changes, which loading must keep.
        delicate = tested and (self.gradient == "finite-difference" or request.features is not None)
        exact = worst or delicate or self.profile.loading == "exact" or not self._gate_error
        if exact or model.inputs is not None:
            return request
        passes = 1 + (tested and self._method(model) == "echo")
        dropped = choose_dropped(
            Loader(model.num_qubits, ancilla=tested, line=True),
            request.encoding.pad(batch.values),
            self.profile.loading,
            shots=self.shots,
            gate_error=self._gate_error,
            other_gates=passes * sum(len(gate.qubits) > 1 for gate in model.gates.gates),
        )
        question = f"{model.gates.digest} {tested} {passes} {self.shots} {self.profile.loading}"
        return replace(request, dropped=self.executor.pin(dropped, question, batch.values))

    def _self_sufficient(self, request: Request) -> bool:
        """Whether the gradient's own circuits also give the model's one output."""
        model = request.model
        return len(model.readout) == 1 and model.inputs is None and request.features is None

    def _plan(self, request: Request, work: Work) -> Plan[Any]:
        if work == "outputs":
            return plan_outputs(request)
        if work != "weights":
            return _PLANS[self._method(request.model)](request)
        outputs, shifts = plan_outputs(request), plan_shifts(request, weights=True)
        split = len(outputs.pubs)
        return Plan(
            outputs.pubs + shifts.pubs,
            lambda found: (outputs.finish(found[:split])[0], shifts.finish(found[split:]).slopes),
        )

    def price(
        self,
        model: Model,
        batch: Batch,
        work: Work,
        features: Array | None = None,
        worst: bool = False,
    ) -> Usage:
        request = self._request(model, batch, work, features, worst)
        usage = self.executor.price(self._plan(request, work).pubs, self.shots)
        if work == "loss" and not self._self_sufficient(request):
            usage += self.price(model, batch, "outputs", worst=worst)
        return usage

    def _run(self, plan: Plan[Answer]) -> tuple[Answer, Usage]:
        results, usage = self.executor.run(plan.pubs, self.shots)
        return plan.finish(results), usage

    def outputs(self, model: Model, batch: Batch) -> Outputs:
        (values, covariance), usage = self._run(
            plan_outputs(self._request(model, batch, "outputs", None))
        )
        return Outputs(values, covariance if self.shots else None, usage)

    def weight_jacobian(self, model: Model, batch: Batch) -> tuple[Array, Array]:
        return self._run(self._plan(self._request(model, batch, "weights", None), "weights"))[0]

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
        loss: Loss | None = None,
        targets: Array | None = None,
        features: Array | None = None,
    ) -> Gradient:
        work: Work = "jacobian" if loss is None else "loss"
        request, outputs = self._request(model, batch, work, features), None
        with self.operation(lambda: self.price(model, batch, work, features)):
            if loss is not None and targets is not None and not self._self_sufficient(request):
                outputs = self.outputs(model, batch)
                if len(model.readout) > 1:
                    request = replace(request, mix=loss_mix(loss, outputs, targets))
            reading, usage = self._read(request)
        if outputs is not None:
            usage += outputs.usage
        elif self._self_sufficient(request):
            assert reading.sums is not None and reading.sum_variances is not None
            covariance = reading.sum_variances[..., None] if self.shots else None
            outputs = Outputs(reading.sums + model.readout.paulis.bias, covariance)
        values, variances = reading.slopes, reading.variances
        if loss is not None and targets is not None and outputs is not None:
            values, variances = loss_reading(reading, loss, outputs, targets)
            reading = Reading(reading.slopes[:, :1], reading.variances[:, :1])
        values, stds = (_as_given(a, request, batch) for a in (values, np.sqrt(variances)))
        fidelity = np.ones(len(batch))
        if request.dropped:
            loader = Loader(model.num_qubits, True, True, request.dropped)
            fidelity = loader.fidelity(request.encoding.pad(batch.values))
        return Gradient(
            values if loss is None else values[:, 0],
            stds if loss is None else stds[:, 0],
            usage,
            precision.significant(reading, batch.values.shape[1]) & (usage.signal >= LEAST_SIGNAL),
            precision.quality(reading),
            fidelity,
            outputs,
        )
