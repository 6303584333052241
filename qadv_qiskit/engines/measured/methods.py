"""The gradient methods that run circuits for each row, and what circuits can run at all."""

from collections.abc import Callable

from qadv_qiskit.circuits.gates import takes_data
from qadv_qiskit.engines.base import Work
from qadv_qiskit.engines.measured.observables import needs_eigenbasis, term_count
from qadv_qiskit.engines.measured.plans.differences import plan_differences
from qadv_qiskit.engines.measured.plans.echo import plan_echo
from qadv_qiskit.engines.measured.plans.hadamard import plan_hadamard
from qadv_qiskit.engines.measured.plans.plan import Plan, Reading, Request
from qadv_qiskit.engines.measured.plans.shifts import plan_shifts
from qadv_qiskit.errors import InputError, SizeError
from qadv_qiskit.models.encodings import Batch
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import refuse_complex

MAX_LOADED_QUBITS = 14
MAX_TESTED_TERMS = 1024
# Each Pauli term of a test is a circuit to transpile. Past this, "auto" looks for another way.
MANY_TERMS = 64
PLANS: dict[str, Callable[[Request], Plan[Reading]]] = {
    "echo": plan_echo,
    "hadamard": plan_hadamard,
    "finite-difference": plan_differences,
    "parameter-shift": plan_shifts,
}


def runnable(model: Model, batch: Batch, work: Work) -> Model:
    """The model, with any gate that has only a matrix bound to its weights."""
    refuse_complex(batch.values, "a circuit engine")
    if model.inputs is None and batch.values.shape[1] > 1 << model.num_qubits:
        raise InputError("Circuits load pure states only. For mixed ones use the exact engine.")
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


def row_method(named: str, model: Model) -> str:
    """The key in `PLANS` for the profile's `gradient`, where each row gets its own circuits."""
    if named == "finite-difference":
        return named
    if model.inputs is not None:
        return "parameter-shift"
    terms, readout = term_count(model.readout), model.readout
    few_bases = needs_eigenbasis(readout) or readout.diagonals is not None
    # Differences read every term of a basis at once, from two circuits an amplitude.
    if named == "auto" and few_bases and terms > max(MANY_TERMS, 1 << (model.num_qubits - 1)):
        return "finite-difference"
    if terms > MAX_TESTED_TERMS:
        raise SizeError(
            f"The observables have {terms:,} Pauli terms, and a test takes a circuit for each. The "
            f'limit is {MAX_TESTED_TERMS:,}. Use gradient="finite-difference".'
        )
    return "hadamard" if named == "hadamard" else "echo"
