"""Models and fitted classifiers on disk: one zip file of JSON, arrays and QPY, with no pickle."""

from __future__ import annotations

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from qiskit import qpy
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from qadv_qiskit import __version__
from qadv_qiskit.errors import FileError, InputError
from qadv_qiskit.files import PathLike, read_bytes, write_atomically
from qadv_qiskit.interop.circuit_files import is_circuit_file, read_model
from qadv_qiskit.models.model import Model, as_model
from qadv_qiskit.numerics.rows import Array

FORMAT, FORMAT_VERSION = "qadv-model", 1
MAX_BYTES = 2 << 30
_HEADER = "header.json"
_CIRCUIT_OPTIONS = ("feature_map", "ansatz")


def _qpy(circuit: QuantumCircuit) -> bytes:
    buffer, bare = io.BytesIO(), circuit.copy()
    bare.metadata = {}
    try:
        qpy.dump(bare, buffer)
    except Exception as error:  # QPY raises many kinds for what it cannot hold
        raise InputError(f"The circuit cannot be saved, as QPY cannot hold it: {error}") from error
    return buffer.getvalue()


def _npy(array: Array) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray | range):
        return np.asarray(value).tolist()
    raise InputError(f"{value!r} cannot be saved: labels and options must be text or numbers.")


def _classifier_entry(clf: Any, members: dict[str, bytes]) -> dict[str, Any]:
    options = clf.get_params(deep=False)
    for name in _CIRCUIT_OPTIONS:
        if (circuit := options.pop(name)) is not None:
            members[f"{name}.qpy"] = _qpy(circuit)
    # A file must never send its reader's work to a device, or run code.
    del options["engine"], options["callback"]
    if not isinstance(options["random_state"], int | np.integer):
        options["random_state"] = None
    if callable(options["entanglement"]):
        raise InputError("An entanglement given as a function cannot be saved. Save clf.model_.")
    return {
        "options": options,
        "history": clf.history_,
        "features": clf.n_features_in_,
        "feature_names": getattr(clf, "feature_names_in_", None),
    }


def save(model: Any, path: PathLike) -> None:
    """Write a `Model` or a fitted classifier to one file, in one step.

    A `QuantumClassifier` is saved without its `engine` and `callback`. A classifier of Qiskit
    Machine Learning is saved as a `Model`.
    """
    core = as_model(model)
    members = {"circuit.qpy": _qpy(core.circuit), "weights.npy": _npy(core.weights)}
    if core.reducer is not None:
        members["reducer.npy"] = _npy(core.reducer)
    header = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "observables": [[[t, c.real] for t, c in op.to_list()] for op in core.observables],
        "inputs": core.inputs and [parameter.name for parameter in core.inputs],
        "weights": [parameter.name for parameter in core.weight_parameters],
        "classes": core.classes,
        "class_type": core.classes.dtype.str,
        "classifier": _classifier_entry(model, members) if hasattr(model, "model_") else None,
    }
    members[_HEADER] = json.dumps(header, default=_plain).encode()
    # QPY keeps only the name of a gate that has a matrix and no definition.
    if not all(step.is_standard_gate() for step in core.circuit.data):
        try:
            same = _model(json.loads(members[_HEADER]), members).gates.digest == core.gates.digest
        except Exception:  # whatever would stop `load`
            same = False
        if not same:
            raise InputError(
                "The circuit holds a custom gate that would not load again. Give it a definition."
            )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    write_atomically(path, buffer.getvalue())


def _circuit(members: dict[str, bytes], name: str) -> QuantumCircuit:
    return qpy.load(io.BytesIO(members[f"{name}.qpy"]))[0]


def _model(header: dict[str, Any], members: dict[str, bytes]) -> Model:
    arrays = {n: np.load(io.BytesIO(c)) for n, c in members.items() if n.endswith(".npy")}
    return Model(
        _circuit(members, "circuit"),
        [SparsePauliOp.from_list(terms) for terms in header["observables"]],
        weights=dict(zip(header["weights"], arrays["weights.npy"], strict=True)),
        inputs=header["inputs"],
        classes=np.array(header["classes"], header["class_type"]),
        reducer=arrays.get("reducer.npy"),
    )


def _classifier(entry: dict[str, Any], model: Model, members: dict[str, bytes]) -> Any:
    from qadv_qiskit.training.classifier import QuantumClassifier

    circuits = {n: _circuit(members, n) for n in _CIRCUIT_OPTIONS if f"{n}.qpy" in members}
    clf = QuantumClassifier(**entry["options"] | circuits | {"engine": None, "callback": None})
    clf.model_, clf.history_, clf.classes_ = model, entry["history"], model.classes.copy()
    clf.n_features_in_ = entry["features"]
    if entry["feature_names"] is not None:
        clf.feature_names_in_ = np.array(entry["feature_names"], object)
    return clf


def _open(content: bytes, path: PathLike) -> Any:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(item.file_size for item in archive.infolist()) > MAX_BYTES:
            raise FileError(f"{path} unpacks to more than {MAX_BYTES >> 30} GiB.")
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members[_HEADER])
    if header["format"] != FORMAT:
        raise ValueError(f"its format is {header['format']!r}")
    if header["version"] > FORMAT_VERSION:
        raise FileError(
            f"{path} has the newer format version {header['version']}, and this release reads up "
            f"to {FORMAT_VERSION}. Upgrade qadv_qiskit."
        )
    model = _model(header, members)
    return _classifier(header["classifier"], model, members) if header["classifier"] else model


def load(path: PathLike, **model_options: Any) -> Any:
    """What `save` wrote; or the `Model` for a circuit in an OpenQASM 2 or 3 or QPY file.

    Args:
        model_options: For a circuit file only, the arguments of `Model`: `observables` (by
            default Z on qubit 0), `weights`, `inputs` (names, or the name of a vector) and
            `classes`.
    """
    content = read_bytes(path, MAX_BYTES)
    if is_circuit_file(Path(path), content):
        return read_model(Path(path), content, **model_options)
    if model_options:
        raise InputError(f"{path} is a saved model, so it takes no {', '.join(model_options)}.")
    try:
        return _open(content, path)
    except FileError:
        raise
    except Exception as error:  # zip, JSON, NumPy and QPY each have their own kinds
        raise FileError(
            f"{path} is damaged, or is not a saved model, OpenQASM or QPY file "
            f"({type(error).__name__}: {error})."
        ) from error
