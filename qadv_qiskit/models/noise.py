"""Adding noise to a model, and taking it away. A noisy model's circuit holds channels."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import Pauli, PauliList, SparsePauliOp

from qadv_qiskit.circuits.channels import Channel, is_channel
from qadv_qiskit.circuits.gates import GateList
from qadv_qiskit.circuits.noise_models import NoisySteps
from qadv_qiskit.circuits.steps import Step, circuit_of, flattened, steps_of
from qadv_qiskit.errors import InputError, SizeError
from qadv_qiskit.models.readouts import PauliSums, Readout
from qadv_qiskit.numerics.rows import Array

if TYPE_CHECKING:
    from qadv_qiskit.models.model import Model

AnyModel = TypeVar("AnyModel", bound="Model")

MAX_NOISY_QUBITS = 12
_MAX_ENTRIES = 1 << 27  # of all the noisy observables together
_PAULIS = np.array([Pauli(letter).to_matrix() for letter in "IXYZ"])
_ROUNDING = 1e-13


class BeforeNoise(NamedTuple):
    """What `with_noise` changed, so that it can be undone.

    Attributes:
        circuit: As it was written.
        offsets: For each qubit, the multiple of the identity that was added to each Pauli on it.
    """

    circuit: QuantumCircuit
    offsets: tuple[float, ...]


def noisy_size_fits(model: Model) -> bool:
    """Whether the model could be simulated with noise."""
    entries = len(model.readout) * 4**model.num_qubits
    return model.num_qubits <= MAX_NOISY_QUBITS and entries <= _MAX_ENTRIES


def check_noisy_size(model: Model) -> None:
    """Refuse a model that is too large to simulate with noise, and say what it would need."""
    if not noisy_size_fits(model):
        need = len(model.readout) * 2.0 ** min(2 * model.num_qubits - 24, 1000)
        raise SizeError(
            f"With noise, {len(model.readout)} output(s) on {model.num_qubits} qubits would need "
            f"about {need:,.4g} GiB of memory. The limit is {MAX_NOISY_QUBITS} qubits, and "
            f"{_MAX_ENTRIES:,} for the number of outputs times 4 to the power of the qubits."
        )


def _in_any_basis(qubit: int, reading: Array) -> tuple[Array, float]:
    """The error of reading a qubit in X, Y or Z: it gives a·P + b·I in place of each Pauli P.

    That is no channel unless b is zero. So this returns the channel that takes P to a·P, and b.
    """
    measured = (reading.conj().mT @ _PAULIS[3] @ reading).sum(axis=0)
    offset, x, y, factor = np.trace(_PAULIS @ measured, axis1=1, axis2=2).real / 2
    if max(abs(x), abs(y)) > _ROUNDING or factor < -1 / 3:
        raise InputError(
            f"Qubit {qubit} is read in X or Y, so its measurement error must not be a rotation, "
            "and must flip at most two readings in three."
        )
    chances = np.maximum([1 + 3 * factor, 1 - factor, 1 - factor, 1 - factor], 0) / 4
    return np.sqrt(chances)[:, None, None] * _PAULIS, offset if abs(offset) > _ROUNDING else 0.0


def _with_offsets(readout: Readout, offsets: Array) -> Readout:
    """The readout with P + offset·I in place of each qubit's Paulis P."""
    if not offsets.any():
        return readout
    result = []
    for operator in readout.paulis.operators():
        for qubit in np.flatnonzero(offsets):
            z, x = operator.paulis.z.copy(), operator.paulis.x.copy()
            weights = offsets[qubit] * (z | x)[:, qubit] * operator.coeffs
            z[:, qubit] = x[:, qubit] = False
            more = SparsePauliOp(PauliList.from_symplectic(z, x), weights)
            operator = (operator + more).simplify(atol=1e-16 * readout.scale, rtol=0)
        result.append(operator)
    return PauliSums.of(result, readout.num_qubits)


def _with_circuit(model: AnyModel, circuit: QuantumCircuit, **parts: object) -> AnyModel:
    gates = GateList(circuit, model.inputs or (), model.weight_parameters)
    return model.replace(_circuit=circuit, gates=gates, **parts)


def add_noise(model: AnyModel, noisy: NoisySteps) -> AnyModel:
    """The model with this circuit, which ends in the readout errors of the qubits that are read."""
    steps, offsets = list(noisy.steps), np.zeros(model.num_qubits)
    for qubit, kraus in noisy.reading.items():
        letter = model.readout.basis[-1 - qubit]
        if letter == "X":
            kraus, offsets[qubit] = _in_any_basis(qubit, kraus)
        if letter != "I":
            steps.append(Step(Channel((qubit,), kraus).operation, (qubit,)))
    if not any(is_channel(step.operation) for step in steps):
        return model
    circuit = circuit_of([*steps, *noisy.not_run], model.num_qubits)
    return with_noisy_circuit(model, circuit, offsets)


def measured_readout(model: Model) -> Readout:
    """The readout whose values single shots take. Readout errors change only their chances."""
    if model.before_noise is None:
        return model.readout
    return _with_offsets(model.readout, -np.array(model.before_noise.offsets))


def with_noisy_circuit(model: AnyModel, circuit: QuantumCircuit, offsets: Array) -> AnyModel:
    """The model that runs this noisy circuit in place of its own, and remembers its own."""
    return _with_circuit(
        model,
        circuit,
        readout=_with_offsets(model.readout, offsets),
        before_noise=BeforeNoise(model.circuit, tuple(offsets.tolist())),
    )


def as_written(model: AnyModel) -> AnyModel:
    """The model without what `with_noise` added. Channels that stood in its circuit stay."""
    if model.before_noise is None:
        return model
    readout = measured_readout(model)
    return _with_circuit(model, model.before_noise.circuit, readout=readout, before_noise=None)


def without_noise(model: AnyModel) -> AnyModel:
    """The model with no channel at all."""
    model = as_written(model)
    if not model.is_noisy:
        return model
    steps = flattened(steps_of(model.circuit), lambda _: False)
    gates = [step for step in steps if not is_channel(step.operation)]
    return _with_circuit(model, circuit_of(gates, model.num_qubits))
