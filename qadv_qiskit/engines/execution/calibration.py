"""A circuit under the noise of a device: placed, routed, and given each gate's calibrated error."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from qiskit.circuit.library import SwapGate
from qiskit.providers import BackendV2
from qiskit.transpiler import Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

from qadv_qiskit.circuits.gates import Gate, GateList, light_cone
from qadv_qiskit.circuits.noise_models import Errors, NoisySteps, under_noise_model
from qadv_qiskit.circuits.steps import Step, circuit_of, flattened, moved, transpiled
from qadv_qiskit.engines.execution.backends import fake_backend
from qadv_qiskit.engines.execution.layout import ErrorMap
from qadv_qiskit.engines.execution.noise import CalibratedNoise
from qadv_qiskit.engines.execution.patch import Patch
from qadv_qiskit.errors import InputError, InputTypeError, SizeError, check_count
from qadv_qiskit.models.model import Model

_OPTIMIZATION_LEVEL = 2  # the circuit engines' default


def _never(operation: Any) -> bool:
    return False


def _steps(gates: GateList, some: Sequence[Gate]) -> list[Step]:
    return list(flattened((Step(gates.operation(gate), gate.qubits) for gate in some), _never))


def _swaps(goals: Sequence[int]) -> Iterator[Step]:
    """Swaps that move each qubit q from wire q to wire `goals[q]`."""
    now = list(range(len(goals)))
    for qubit, goal in enumerate(goals):
        if (here := now[qubit]) != goal:
            yield Step(SwapGate(), (here, goal))
            now[now.index(goal)], now[qubit] = here, goal


def _route(
    steps: list[Step], width: int, target: Target, layout: Sequence[int] | None, from_zero: bool
) -> tuple[list[Step], list[int], list[int]]:
    """The steps on the target's qubits, and where each qubit of the circuit starts and ends."""
    routed, found = transpiled(
        steps,
        width,
        _never,
        target=target,
        initial_layout=layout,
        optimization_level=_OPTIMIZATION_LEVEL,
        qubits_initially_zero=from_zero,
    )
    if found is None:
        return routed, list(range(width)), list(range(width))
    return routed, found.initial_index_layout(filter_ancillas=True), found.final_index_layout()


def _place(
    steps: list[Step], width: int, target: Target, layout: Sequence[int] | None, from_zero: bool
) -> tuple[list[Step], list[int], list[int]]:
    """As `_route`, on no more qubits than the circuit has."""
    if layout is None and from_zero:  # the circuit engines leave this choice to the transpiler
        routed, start, end = _route(steps, width, target, None, from_zero)
        if set(end).issuperset(qubit for step in routed for qubit in step.qubits):
            return routed, start, end
    if layout is None:
        layout = ErrorMap(target).best_path(circuit_of(steps, width), range(width))
    if layout is None:
        raise InputError(f"The device has no line of {width} qubits. Choose some with layout=.")
    patch = Patch(target, layout).target
    routed, start, end = _route(steps, width, patch, list(range(width)), from_zero)
    return (
        moved(routed, layout),
        [layout[qubit] for qubit in start],
        [layout[qubit] for qubit in end],
    )


def _under_calibration(model: Model, backend: Any, layout: list[int] | None) -> NoisySteps:
    """What a circuit engine would send to a device, with the errors that a fake device applies."""
    gates, width, target = model.gates, model.num_qubits, backend.target
    if max(layout or range(width)) >= target.num_qubits:
        asked = f"qubits {layout}" if layout else f"{width} qubits"
        raise SizeError(f"This circuit needs {asked}, but {backend.name} has {target.num_qubits}.")
    if not (calibration := CalibratedNoise(backend)).present:
        raise InputError(f"{backend.name} has no calibration from which to take its noise.")
    cone, from_zero = light_cone(gates.gates, model.readout.basis), not model.encoding.is_state
    routed, start, end = _place(_steps(gates, cone), width, target, layout, from_zero)
    # Wire q is the device's qubit on which the circuit's qubit q ends, and is read.
    wires = {physical: qubit for qubit, physical in enumerate(end)}
    errors = Errors(Patch(target, end).noise(calibration), range(width))
    placing = [] if from_zero else list(_swaps([wires[physical] for physical in start]))
    steps, reading = [*placing, *errors.inserted(moved(routed, wires))], errors.reading()
    sent = set(map(id, cone))
    not_run = _steps(gates, [gate for gate in gates.gates if id(gate) not in sent])
    return NoisySteps(steps, reading, tuple(not_run))


def _checked_layout(model: Model, layout: Any) -> list[int] | None:
    if layout is None:
        return None if model.layout is None else list(model.layout.physical)
    qubits = [check_count("A qubit of layout", qubit, 0) for qubit in np.ravel(layout).tolist()]
    if not len(qubits) == len(set(qubits)) == model.num_qubits:
        raise InputError(f"layout must list {model.num_qubits} distinct qubits, got {qubits}.")
    return qubits


def as_noise(noise: Any) -> NoiseModel | BackendV2:
    """The noise model, or the device, that an argument of `Model.with_noise` stands for."""
    if isinstance(noise, str):
        return fake_backend(noise)
    if isinstance(noise, AerSimulator) and noise.coupling_map is None:
        if noise.options.noise_model is None:
            raise InputError("This AerSimulator has no noise model.")
        return noise.options.noise_model
    if isinstance(noise, NoiseModel | BackendV2):
        return noise
    raise InputTypeError(
        "noise must be an Aer NoiseModel, a backend, or the name of a fake device, got "
        f"{type(noise).__name__}. For one strength after every CX, use gate_noise(strength)."
    )


def noisy_steps(model: Model, noise: Any, layout: Any) -> NoisySteps:
    """The model's circuit under the arguments of `Model.with_noise`."""
    noise, layout = as_noise(noise), _checked_layout(model, layout)
    if isinstance(noise, NoiseModel):
        return under_noise_model(model.circuit, noise, layout or range(model.num_qubits))
    return _under_calibration(model, noise, layout)
