"""The circuit of the paper's Fig. 5, as it is drawn there."""

from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit, QuantumRegister

from qadv_qiskit.circuits.gates import unitary_part
from qadv_qiskit.circuits.state_preparation import RealStatePreparation
from qadv_qiskit.errors import InputError, check_count
from qadv_qiskit.interop.readers import as_model
from qadv_qiskit.models.encodings import AmplitudeEncoding
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import refuse_complex


def _signed_term(model: Model, observable: int, term: str | None) -> tuple[str, float]:
    if check_count("observable", observable, 0) >= len(model.readout):
        raise InputError(f"The model has {len(model.readout)} observable(s), got {observable}.")
    pairs = zip(
        model.readout.paulis.terms, model.readout.paulis.coefficients[observable], strict=True
    )
    terms = {label: coefficient for label, coefficient in pairs if coefficient}
    if term is None and len(terms) == 1:
        [term] = terms
    if term is None or term not in terms:
        raise InputError(f"A test measures one Pauli term. Pass term= as one of {list(terms)}.")
    return term, terms[term]


def kappa_circuit(
    model: Any, x: Any, i: int, *, observable: int = 0, term: str | None = None
) -> QuantumCircuit:
    """The Hadamard test whose ancilla has ⟨Z⟩ = Re⟨i|U†MU|u⟩ = κᵢ/2, where u = x/‖x‖.

    The ancilla is the last qubit. C prepares u and F prepares |i⟩. M is one Pauli term of the
    observable, with the sign of its coefficient but not its size.

    Args:
        model: An amplitude-encoded model.
        x: One row, as the model takes it.
        i: The amplitude, counted from 0 in Qiskit's bit order.
        observable: Which of the model's observables.
        term: Which of its Pauli labels, if it has several.

    Returns:
        The circuit, with no measurements.

    Raises:
        InputError: If the model is not amplitude-encoded, or `x`, `i` or `term` does not fit it.

    Example:
        >>> import qadv_qiskit as qa
        >>> qa.kappa_circuit(qa.Model(QuantumCircuit(2), "IZ"), [1, 2, 3, 4], 0).num_qubits
        3
    """
    model = as_model(model)
    if not isinstance(model.encoding, AmplitudeEncoding):
        raise InputError("The Hadamard test needs an amplitude-encoded model (inputs=None).")
    size, units = model.encoding.size, model.encode(np.atleast_2d(x)).values
    if len(units) != 1:
        raise InputError(f"x must be one row, got {len(units)}.")
    refuse_complex(units, "the Hadamard test")
    if check_count("i", i, 0) >= size:
        raise InputError(f"i must be below {size}, the number of amplitudes, got {i}.")
    label, coefficient = _signed_term(model, observable, term)

    data, ancilla = QuantumRegister(model.num_qubits, "data"), QuantumRegister(1, "ancilla")
    circuit, wires = QuantumCircuit(data, ancilla, name=f"kappa_{i}"), [*ancilla, *data]
    circuit.h(ancilla)
    circuit.append(RealStatePreparation(model.encoding.pad(units[0]), "C").controlled(), wires)
    circuit.x(ancilla)
    circuit.append(RealStatePreparation(np.eye(1, size, i)[0], "F").controlled(), wires)
    circuit.x(ancilla)
    circuit.append(unitary_part(model.bound_circuit).to_gate(label="U(θ)"), data)
    for qubit, letter in zip(data, reversed(label), strict=True):
        if letter != "I":
            getattr(circuit, f"c{letter.lower()}")(ancilla[0], qubit)
    if coefficient < 0:
        circuit.z(ancilla)
    circuit.h(ancilla)
    return circuit
