"""Telling a circuit's inputs from its weights, and reading the weights' values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from qiskit.circuit import Parameter, ParameterVector, QuantumCircuit

from qadv_qiskit.errors import InputError
from qadv_qiskit.numerics.rows import Array, detached, read_only

_RAW_FEATURE_VECTOR = "ParameterizedInitialize"


def _in_order(weights: Mapping[Any, Any], parameters: Sequence[Parameter]) -> list[Any]:
    named: dict[str, Any] = {}
    for key, value in weights.items():
        if isinstance(key, ParameterVector):
            named.update(zip((p.name for p in key), detached(value), strict=True))
        else:
            named[str(getattr(key, "name", key))] = detached(value)
    names = [parameter.name for parameter in parameters]
    if missing := [name for name in names if name not in named]:
        raise InputError(f"weights has no value for {', '.join(missing[:5])}.")
    if extra := sorted(set(named) - set(names)):
        raise InputError(f"weights names {', '.join(extra[:5])}, not a weight of the circuit.")
    return [named[name] for name in names]


def weight_values(weights: Any, parameters: Sequence[Parameter]) -> Array:
    """The value of each of `parameters`, read-only, from a list, a tensor or a mapping."""
    if isinstance(weights, Mapping):
        weights = _in_order(weights, parameters)
    values = np.ravel([] if weights is None else detached(weights))
    if len(values) != len(parameters):
        raise InputError(
            f"The circuit has {len(parameters)} weight Parameter(s), but got {len(values)} "
            "weights. Parameters that carry data go in inputs=."
        )
    if values.dtype.kind not in "fiu" or not np.isfinite(values).all():
        raise InputError("weights must be finite real numbers.")
    return read_only(values, float)


def input_parameters(circuit: QuantumCircuit, inputs: Any) -> tuple[Parameter, ...] | None:
    """The circuit's Parameters that `inputs` lists or names."""
    if inputs is None:
        return None
    known = {parameter.name: parameter for parameter in circuit.parameters}
    found = []
    for item in [inputs] if isinstance(inputs, Parameter | str) else inputs:
        parameter = known.get(getattr(item, "name", item))
        if parameter is None or not (isinstance(item, str) or item == parameter):
            raise InputError(f"inputs holds {item}, which is not a Parameter of the circuit.")
        found.append(parameter)
    if not found or len(set(found)) < len(found):
        raise InputError("inputs must list at least one Parameter, and each only once.")
    return tuple(found)


def _starts_raw(circuit: QuantumCircuit) -> bool:
    """Whether the first instruction is `raw_feature_vector`, or a block that starts with it."""
    if not circuit.data or circuit.data[0].is_standard_gate():
        return False
    first = circuit.data[0].operation
    if first.name == _RAW_FEATURE_VECTOR:
        return True
    wraps = type(first).__name__ in ("Instruction", "Gate") and first.definition is not None
    return wraps and _starts_raw(first.definition)


def without_raw_feature_vector(
    circuit: QuantumCircuit, inputs: tuple[Parameter, ...] | None
) -> tuple[QuantumCircuit, tuple[Parameter, ...] | None]:
    """A circuit and its inputs, with a leading `raw_feature_vector` read as amplitude encoding."""
    if not _starts_raw(circuit):
        return circuit, inputs
    while circuit.data[0].name != _RAW_FEATURE_VECTOR:
        circuit = circuit.decompose(circuit.data[0].name)
    first, rest = circuit.data[0], circuit.copy()
    del rest.data[0]
    if (
        list(first.qubits) != circuit.qubits
        or (inputs is not None and list(inputs) != list(first.params))
        or not all(isinstance(value, Parameter) for value in first.params)
        or not set(rest.parameters).isdisjoint(first.params)
    ):
        raise InputError(
            "raw_feature_vector must cover every qubit in order, and its Parameters must be the "
            "only inputs and appear nowhere else."
        )
    return rest, None
