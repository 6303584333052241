"""A circuit under the noise of a device: placed, routed, and given each gate's calibrated error."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from qiskit.circuit.library import SwapGate
from qiskit.transpiler import Target

from qadv_qiskit.circuits.gates import Gate, GateList, light_cone
from qadv_qiskit.circuits.noise_models import Errors, NoisySteps
from qadv_qiskit.circuits.steps import Step, circuit_of, flattened, transpiled
from qadv_qiskit.engines.execution.layout import ErrorMap
from qadv_qiskit.engines.execution.noise import CalibratedNoise
from qadv_qiskit.engines.execution.patch import Patch
from qadv_qiskit.errors import InputError, SizeError

_OPTIMIZATION_LEVEL = 2  # the circuit engines' default


def _never(operation: Any) -> bool:
    return False


def _steps(gates: GateList, some: Sequence[Gate]) -> list[Step]:
    return list(flattened((Step(gates.operation(gate), gate.qubits) for gate in some), _never))


def _swaps(start: Sequence[int], end: Sequence[int]) -> Iterator[Step]:
    """Swaps that move each qubit q from wire `start[q]` to wire `end[q]`."""
    now = list(start)
    for qubit, goal in enumerate(end):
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
    routed = [Step(operation, tuple(layout[q] for q in qubits)) for operation, qubits in routed]
    return routed, [layout[qubit] for qubit in start], [layout[qubit] for qubit in end]


def under_calibration(
    gates: GateList, basis: str, backend: Any, layout: Sequence[int] | None, from_zero: bool
) -> NoisySteps:
    """What a circuit engine would send to a device, with the errors that a fake device applies.

    Args:
        basis: What is read, as in `light_cone`. Only that light cone is sent.
        layout: The device's qubit for each of the circuit's; None chooses.
        from_zero: Whether the circuit starts from |0…0⟩, and not from a state that is given.

    Raises:
        SizeError: If the device has too few qubits.
        InputError: If the circuit cannot run there.
    """
    width, target = gates.num_qubits, backend.target
    if width > target.num_qubits:
        raise SizeError(
            f"This circuit needs {width} qubits, but {backend.name} has {target.num_qubits}."
        )
    if layout is not None:
        layout = list(layout)
        if len(set(layout).intersection(range(target.num_qubits))) != width or len(layout) != width:
            raise InputError(
                f"layout must list {width} distinct qubits of {backend.name}, got {layout}."
            )
    cone = light_cone(gates.gates, basis)
    sent = set(map(id, cone))
    routed, start, end = _place(_steps(gates, cone), width, target, layout, from_zero)
    # Wire q is the device's qubit on which the circuit's qubit q ends, and is read.
    errors = Errors(Patch(target, end).noise(CalibratedNoise(backend)))
    steps = [Step(operation, tuple(map(end.index, qubits))) for operation, qubits in routed]
    placing = [] if from_zero else list(_swaps(range(width), list(map(end.index, start))))
    not_run = _steps(gates, [gate for gate in gates.gates if id(gate) not in sent])
    return NoisySteps([*placing, *errors.inserted(steps)], errors.reading(width), tuple(not_run))
