"""Writing the errors of an Aer `NoiseModel` into a circuit, as channels."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import Kraus, SuperOp

from qadv_qiskit.circuits.channels import Channel, is_channel, kraus_of
from qadv_qiskit.circuits.steps import Step, circuit_of, flattened, moved, steps_of, transpiled
from qadv_qiskit.errors import InputError, check_choice, check_number
from qadv_qiskit.numerics.rows import Array

_ENTANGLERS = {"cx", "cz", "ecr"}
_NOT_GATES = {"measure", "id", "reset", "delay"}


class NoisySteps(NamedTuple):
    """A circuit under some noise.

    Attributes:
        steps: Its gates, each followed by its error.
        reading: For each qubit that can be misread, a channel that does to Z what that does.
        not_run: Gates that a device is never sent, as they cannot change the outputs.
    """

    steps: list[Step]
    reading: dict[int, Array]
    not_run: tuple[Step, ...] = ()


def gate_noise(strength: float, kind: str = "depolarizing") -> Any:
    """An Aer `NoiseModel` with one kind of error after every CX, and no other.

    Args:
        strength: From 0 to 1. The chance that the pair of qubits is replaced by the fully mixed
            state; or the damping parameter, on each of the two.
        kind: "depolarizing", "amplitude-damping" or "phase-damping".

    Returns:
        A noise model for `Model.with_noise`, `sweep` or an `AerSimulator`.

    Raises:
        InputError: If the strength is out of range, or the kind is unknown.

    Example:
        >>> import qadv_qiskit as qa
        >>> qa.gate_noise(0.01, "amplitude-damping").noise_instructions
        ['cx']
    """
    from qiskit_aer import noise

    damping = {
        "amplitude-damping": noise.amplitude_damping_error,
        "phase-damping": noise.phase_damping_error,
    }
    check_choice("kind of noise", kind, ["depolarizing", *damping])
    strength = check_number("strength", strength, high=1.0)
    model = noise.NoiseModel()
    if strength > 0 and kind in damping:
        error = damping[kind](strength, canonical_kraus=False)
        model.add_all_qubit_quantum_error(error.tensor(error), "cx")
    elif strength > 0:
        model.add_all_qubit_quantum_error(noise.depolarizing_error(strength, 2), "cx")
    return model


class Errors:
    """The errors of a `NoiseModel`, looked up as Aer does. Its tables have no public names.

    Args:
        physical: For each qubit of the circuit, its number in the noise model.
    """

    def __init__(self, noise: Any, physical: Sequence[int]) -> None:
        self._physical = physical
        self._noise, self.names = noise, set(noise.noise_instructions)
        self._kraus: dict[str, Array] = {}
        if wide := [qubits for qubits in noise._local_readout_errors if len(qubits) > 1]:
            raise InputError(
                f"The noise model has a joint readout error on qubits {list(wide[0])}, which Aer "
                "never applies to a circuit. Give each qubit its own."
            )

    def name_of(self, operation: Any) -> str | None:
        """The label or the name under which an operation has errors, if it has any."""
        known = (getattr(operation, "label", None), operation.name)
        return next((name for name in known if name in self.names), None)

    def after(self, name: str | None, qubits: tuple[int, ...]) -> Array | None:
        """The Kraus operators of one instruction's error. A local one outranks the general one."""
        physical = tuple(self._physical[qubit] for qubit in qubits)
        error = self._noise._local_quantum_errors.get(name, {}).get(physical)
        if error is None and (error := self._noise._default_quantum_errors.get(name)) is None:
            return None
        if error.num_qubits != len(qubits):
            raise InputError(
                f"The error on {name!r} acts on {error.num_qubits} qubit(s), "
                f"but that gate acts on {len(qubits)}."
            )
        if error.id not in self._kraus:
            self._kraus[error.id] = kraus_of(error.to_quantumchannel())
        return self._kraus[error.id]

    def inserted(self, steps: Iterable[Step]) -> Iterator[Step]:
        """The steps, each followed by its error."""
        for step in steps:
            yield step
            if (kraus := self.after(self.name_of(step.operation), step.qubits)) is not None:
                yield Step(Channel(step.qubits, kraus).operation, step.qubits)

    def reading(self) -> dict[int, Array]:
        """As in `NoisySteps`: the quantum error on "measure", and then the readout error."""
        found = {}
        for qubit, physical in enumerate(self._physical):
            local = self._noise._local_readout_errors
            readout = local.get((physical,), self._noise._default_readout_error)
            before = self.after("measure", (qubit,))
            if readout is None and before is None:
                continue
            channel = SuperOp(np.eye(4) if before is None else Kraus(list(before)))
            if readout is not None:
                channel = channel.compose(_misreading(readout.probabilities))
            found[qubit] = kraus_of(channel)
        return found


def _misreading(chances: Array) -> Kraus:
    """The channel that takes |i⟩ to |j⟩ with chance `chances[i, j]`."""
    roots = np.sqrt(chances / chances.sum(axis=1, keepdims=True))
    up, down = np.array([[0, 0], [roots[0, 1], 0]]), np.array([[0, roots[1, 0]], [0, 0]])
    return Kraus([np.diag(roots.diagonal()), up, down])


def _basis(noise: Any, names: set[str]) -> list[str]:
    """The gates to write the others in. Errors hang on names, so those that have any come first."""
    entanglers = sorted(names & _ENTANGLERS) or ["cx"]
    if "sx" not in names and (general := sorted(names & {"u", "u1", "u2", "u3", "r"})):
        return [*general, *entanglers, *([] if {"u", "u3", "r"} & names else ["u"])]
    if (names - _NOT_GATES).isdisjoint(noise._1qubit_instructions):
        return ["rx", "ry", "rz", "p", "u", "h", "x", "sx", *entanglers]
    return ["rz", "sx", "x", *entanglers]


def _check_couplers(errors: Errors, steps: Iterable[Step]) -> None:
    """A device's noise model has no error for a pair of qubits that the device does not join."""
    for operation, qubits in steps:
        name = errors.name_of(operation)
        if name in _ENTANGLERS and errors.after(name, qubits) is None:
            raise InputError(
                f"The noise model is a device's, and has no error for {name!r} on qubits "
                f"{list(qubits)}, which would run without noise. Pass the backend itself, so that "
                "the circuit is routed for it."
            )


def _after_passes(passes: Any, steps: list[Step], physical: Sequence[int]) -> list[Step]:
    placed = passes.run(circuit_of(moved(steps, physical), max(physical) + 1))
    return moved(steps_of(placed), {place: qubit for qubit, place in enumerate(physical)})


def under_noise_model(circuit: QuantumCircuit, noise: Any, physical: Sequence[int]) -> NoisySteps:
    """A circuit with a `NoiseModel`'s errors. Qubit q has those of qubit `physical[q]` there.

    A gate whose name or label has errors stays as it is. The others are written in the gates that
    have them, and optimised as lightly as on a circuit engine.

    Raises:
        InputError: If the errors would never be applied.
    """
    errors, width = Errors(noise, physical), circuit.num_qubits

    def whole(operation: Any) -> bool:
        return errors.name_of(operation) is not None or operation.name in _NOT_GATES

    steps = list(flattened(steps_of(circuit), whole))
    standing = _count_channels(steps)
    if gate_names := errors.names - _NOT_GATES:
        options = {"basis_gates": _basis(noise, errors.names), "qubits_initially_zero": False}
        steps, _ = transpiled(steps, width, whole, optimization_level=1, **options)
    if (passes := noise._pass_manager()) is not None:  # such as the relaxation during a delay
        _check_couplers(errors, steps)
        steps = list(flattened(_after_passes(passes, steps, physical), whole))
    result = NoisySteps(list(errors.inserted(steps)), errors.reading())
    if all(len(step.qubits) == 1 for step in steps):
        gate_names -= noise._2qubit_instructions
    only_misread = bool(result.reading) and not gate_names
    if _count_channels(result.steps) == standing and not (only_misread or noise.is_ideal()):
        raise InputError(
            f"The noise model has errors on {sorted(gate_names or errors.names)}, which would "
            f"never be applied: the circuit is written in "
            f"{sorted({step.operation.name for step in steps})}, on qubits {list(physical)}."
        )
    return result


def _count_channels(steps: Iterable[Step]) -> int:
    return sum(is_channel(step.operation) for step in steps)
