"""Models from circuits in OpenQASM 2, OpenQASM 3 and QPY files."""

import io
import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import qiskit
from qiskit import qasm2, qasm3, qpy
from qiskit.circuit import QuantumCircuit

from qadv_qiskit.errors import FileError
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.walsh import z_label

_QPY = b"QISKIT"  # the next byte is the format's version
_SUFFIXES = (".qasm", ".qasm2", ".qasm3", ".qpy")
_QASM_VERSION = re.compile(r"^\s*OPENQASM\s+(\d)", re.MULTILINE)
_NUMBER = re.compile(r"(\d+)")


def is_circuit_file(path: Path, content: bytes) -> bool:
    """Whether a file holds a circuit, by its content or else its name."""
    marked = content.startswith(_QPY) or b"OPENQASM" in content[:4096]
    return not content.startswith(b"PK") and (marked or path.suffix.lower() in _SUFFIXES)


def read_qpy(content: bytes, source: object) -> QuantumCircuit:
    """The one circuit in QPY data. Errors name it by `source`."""
    version = int.from_bytes(content[len(_QPY) : len(_QPY) + 1])
    if content.startswith(_QPY) and version > qpy.QPY_VERSION:
        raise FileError(
            f"{source} holds a circuit in QPY version {version}, and Qiskit {qiskit.__version__} "
            f"reads up to {qpy.QPY_VERSION}. Upgrade Qiskit."
        )
    try:
        circuits = qpy.load(io.BytesIO(content))
    except Exception as error:  # QPY raises many kinds
        raise FileError(f"The circuit in {source} is damaged: {error!r}") from error
    if len(circuits) != 1:
        raise FileError(f"{source} holds {len(circuits)} circuits, and a model is one.")
    return circuits[0]


def _read_qasm(content: bytes, path: Path) -> QuantumCircuit:
    text = content.decode("utf-8-sig", errors="replace")
    version = _QASM_VERSION.search(text)
    if version and version[1] == "2":
        gates = qasm2.LEGACY_CUSTOM_INSTRUCTIONS  # those that Qiskit writes without defining
        try:
            return qasm2.loads(text, include_path=[path.parent], custom_instructions=gates)
        except qasm2.QASM2ParseError as error:
            raise FileError(f"Cannot read the circuit in {path}: {error.message}") from error
    try:
        return qasm3.loads(text)
    except Exception as error:  # the parser and the converter each have their own kinds
        raise FileError(
            f"Qiskit cannot import the OpenQASM 3 in {path} ({error!r}). Its importer lacks some "
            "of what it exports, such as powers and functions of parameters. Save the circuit as "
            "QPY, with qiskit.qpy.dump(circuit, file)."
        ) from error


def _measured_qubits(circuit: QuantumCircuit, wires: Sequence[int]) -> set[int]:
    measured = set()
    for step in circuit.data:
        qubits = [wires[circuit.find_bit(qubit).index] for qubit in step.qubits]
        if step.name == "measure":
            measured.update(qubits)
        elif step.clbits and getattr(step.operation, "definition", None) is not None:
            measured |= _measured_qubits(step.operation.definition, qubits)
    return measured


def _default_observable(circuit: QuantumCircuit, path: Path) -> str:
    """Z on the one qubit that the file measures, or on qubit 0 if the file singles out none."""
    every_qubit = list(range(circuit.num_qubits))
    logical = circuit.layout.final_index_layout() if circuit.layout else every_qubit
    measured = _measured_qubits(circuit, every_qubit)
    if not measured or measured >= set(logical):
        if len(logical) > 1:
            logging.getLogger("qadv_qiskit").warning(
                "No observable was given and %s singles out no qubit, so Z on qubit 0 is read.",
                path,
            )
        return z_label(1 << logical[0], circuit.num_qubits)
    if len(measured) > 1:
        parity = z_label(sum(1 << qubit for qubit in measured), circuit.num_qubits)
        raise FileError(
            f"{path} measures qubits {sorted(measured)}, but does not say how they give a class. "
            f"Give observables= (--observable), such as {parity} for their parity."
        )
    return z_label(1 << measured.pop(), circuit.num_qubits)


def _by_numbers(name: str) -> list[int | str]:
    """A sorting key that puts t2 before t10."""
    return [int(part) if part.isdigit() else part for part in _NUMBER.split(name)]


def _expand_vectors(names: str | Iterable[str], known: list[str]) -> list[str]:
    """Parameter names, with each vector's name replaced by its elements'.

    OpenQASM 3 writes x[10] as _x_10_, which would sort before _x_2_.
    """
    result = []
    for name in [names] if isinstance(names, str) else names:
        element = re.compile(rf"_?{re.escape(name)}(\[\d+\]|_?\d+_?)")
        elements = sorted(filter(element.fullmatch, known), key=_by_numbers)
        result += elements if elements and name not in known else [name]
    return result


def read_model(
    path: Path,
    content: bytes,
    *,
    observables: Any = None,
    weights: Any = None,
    inputs: Any = None,
    **options: Any,
) -> Model:
    """The model for a circuit file. The keywords are those of `Model`.

    For OpenQASM, weights in a list follow the numbers in their names.
    """
    is_qpy = content.startswith(_QPY)
    circuit = read_qpy(content, path) if is_qpy else _read_qasm(content, path)
    known = [parameter.name for parameter in circuit.parameters]
    if inputs is not None:
        inputs = _expand_vectors(inputs, known)
    weight_names = [name for name in known if name not in (inputs or ())]
    is_list = weights is not None and not hasattr(weights, "keys")
    if is_list and not is_qpy and len(weights) == len(weight_names):
        weights = dict(zip(sorted(weight_names, key=_by_numbers), weights, strict=True))
    if observables is None:
        observables = _default_observable(circuit, path)
    return Model(circuit, observables, weights=weights, inputs=inputs, **options)
