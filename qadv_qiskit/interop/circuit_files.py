"""Models from circuits in OpenQASM 2, OpenQASM 3 and QPY files."""

import io
import re
from pathlib import Path
from typing import Any

from qiskit import qasm2, qasm3, qpy
from qiskit.circuit import QuantumCircuit

from qadv_qiskit.errors import FileError
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.walsh import z_label

_QPY = b"QISKIT"
_SUFFIXES = (".qasm", ".qasm2", ".qasm3", ".qpy")
_VERSION = re.compile(r"^\s*OPENQASM\s+(\d)", re.MULTILINE)
_NUMBER = re.compile(r"(\d+)")


def is_circuit_file(path: Path, content: bytes) -> bool:
    """Whether a file holds a circuit, by its content or else its name."""
    marked = content.startswith(_QPY) or b"OPENQASM" in content[:4096]
    return not content.startswith(b"PK") and (marked or path.suffix.lower() in _SUFFIXES)


def _read_circuit(path: Path, content: bytes) -> QuantumCircuit:
    if content.startswith(_QPY):
        if len(circuits := qpy.load(io.BytesIO(content))) != 1:
            raise ValueError(f"it holds {len(circuits)} circuits, and a model is one")
        return circuits[0]
    text = content.decode("utf-8-sig")
    if (version := _VERSION.search(text)) and version[1] == "2":
        gates = qasm2.LEGACY_CUSTOM_INSTRUCTIONS  # those that Qiskit writes without defining
        return qasm2.loads(text, include_path=[path.parent], custom_instructions=gates)
    return qasm3.loads(text)


def _natural(name: str) -> list[Any]:
    return [int(part) if part.isdigit() else part for part in _NUMBER.split(name)]


def _expand(names: Any, known: list[str]) -> list[str]:
    """Parameter names, with each vector's name replaced by its elements'.

    OpenQASM 3 writes x[10] as _x_10_, which would sort before _x_2_.
    """
    result = []
    for name in [names] if isinstance(names, str) else names:
        element = re.compile(rf"_?{re.escape(name)}(\[\d+\]|_?\d+_?)")
        members = [] if name in known else sorted(filter(element.fullmatch, known), key=_natural)
        result += members or [name]
    return result


def read_model(
    path: Path,
    content: bytes,
    *,
    observables: Any = None,
    weights: Any = None,
    inputs: Any = None,
    classes: Any = None,
) -> Model:
    """The model for a circuit file. Weights in a list follow the numbers in their names."""
    try:
        circuit = _read_circuit(path, content)
    except Exception as error:  # each parser has its own kinds
        raise FileError(f"Cannot read the circuit in {path}: {error!r}") from error
    known = [parameter.name for parameter in circuit.parameters]
    inputs = None if inputs is None else _expand(inputs, known)
    free = [name for name in known if name not in (inputs or ())]
    listed = weights is not None and not hasattr(weights, "keys") and len(weights) == len(free)
    if listed and not content.startswith(_QPY):
        weights = dict(zip(sorted(free, key=_natural), weights, strict=True))
    if observables is None:
        observables = z_label(1, circuit.num_qubits)
    return Model(circuit, observables, weights=weights, inputs=inputs, classes=classes)
