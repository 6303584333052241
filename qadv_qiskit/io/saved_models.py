"""Models and fitted classifiers on disk: one zip file of JSON, arrays and QPY, with no pickle."""

from __future__ import annotations

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from qadv_qiskit import __version__
from qadv_qiskit.errors import FileError, InputError
from qadv_qiskit.files import PathLike, read_bytes, write_atomically
from qadv_qiskit.interop.circuit_files import is_circuit_file, read_model
from qadv_qiskit.interop.readers import as_model
from qadv_qiskit.io.members import Members
from qadv_qiskit.io.model_format import read_stored_model, write_stored_model
from qadv_qiskit.models.model import Model
from qadv_qiskit.training.classifier import QuantumClassifier

FORMAT, FORMAT_VERSION = "qadv-model", 2
MAX_BYTES = 2 << 30
_HEADER = "header.json"
_CIRCUIT_OPTIONS = ("feature_map", "ansatz")


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray | range):
        return np.asarray(value).tolist()
    raise InputError(f"{value!r} cannot be saved: labels and options must be text or numbers.")


def _write_classifier(clf: QuantumClassifier, members: Members) -> dict[str, Any]:
    options = clf.get_params(deep=False)
    for name in _CIRCUIT_OPTIONS:
        if (circuit := options.pop(name)) is not None:
            members.put_circuit(name, circuit)
    # A file must never send its reader's work to a device, or run code.
    del options["engine"], options["callback"]
    if not isinstance(options["random_state"], int | np.integer):
        options["random_state"] = None
    if callable(options["entanglement"]):
        raise InputError("An entanglement given as a function cannot be saved. Save clf.model_.")
    own_observables = not isinstance(options["readout"], str | None)
    if own_observables:  # the model holds them
        del options["readout"]
    return {"options": options, "history": clf.history_, "own_observables": own_observables}


def _read_classifier(entry: dict[str, Any], model: Model, members: Members) -> QuantumClassifier:
    circuits = {n: members.circuit(n) for n in _CIRCUIT_OPTIONS if f"{n}.qpy" in members}
    clf = QuantumClassifier(**entry["options"] | circuits | {"engine": None, "callback": None})
    if entry.get("own_observables"):
        clf.readout = model.readout
    clf.model_, clf.history_ = model, entry["history"]
    return clf


def save(model: Any, path: PathLike) -> None:
    """Write a model to one file, in one step.

    Args:
        model: A `QuantumClassifier` is saved as one, without its `engine` and `callback`. Any other
            classifier, Pipeline or kernel machine is saved as the `Model` that predicts as it does.
        path: The file. By custom its name ends in .qadv.

    Raises:
        InputError: If the model holds something that would not load again.
        FileError: If the file cannot be written. Its old content is then whole.

    Example:
        >>> import qadv_qiskit as qa
        >>> from qiskit import QuantumCircuit
        >>> qa.save(qa.Model(QuantumCircuit(1), "Z"), "model.qadv")
    """
    members = Members()
    header = {"format": FORMAT, "version": FORMAT_VERSION, "written_by": __version__}
    header |= write_stored_model(as_model(model), members)
    is_classifier = isinstance(model, QuantumClassifier)
    header["classifier"] = _write_classifier(model, members) if is_classifier else None
    members[_HEADER] = json.dumps(header, default=_plain).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    write_atomically(path, buffer.getvalue())


def _open(content: bytes, path: PathLike) -> Model | QuantumClassifier:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(item.file_size for item in archive.infolist()) > MAX_BYTES:
            raise FileError(f"{path} unpacks to more than {MAX_BYTES >> 30} GiB.")
        members = Members({name: archive.read(name) for name in archive.namelist()}, str(path))
    header = json.loads(members[_HEADER])
    if header["format"] != FORMAT:
        raise ValueError(f"its format is {header['format']!r}")
    if header["version"] > FORMAT_VERSION:
        raise FileError(
            f"{path} has the newer format version {header['version']}, and this release reads up "
            f"to {FORMAT_VERSION}. Upgrade qadv_qiskit."
        )
    model = read_stored_model(header, members)
    return _read_classifier(header["classifier"], model, members) if header["classifier"] else model


def load(path: PathLike, **model_options: Any) -> Model | QuantumClassifier:
    """Open a saved model, or a circuit in an OpenQASM 2, OpenQASM 3 or QPY file.

    Args:
        path: The file, from this release or an earlier one.
        model_options: For a circuit file only, the arguments of `Model`: `observables` (by
            default, what the file measures), `weights`, `inputs` (names, or the name of a vector)
            and `classes`.

    Returns:
        The `QuantumClassifier` that was saved, or else a `Model`.

    Raises:
        FileError: If the file is missing or damaged, or needs a newer release or a newer Qiskit.

    Example:
        >>> import qadv_qiskit as qa
        >>> from qiskit import QuantumCircuit
        >>> qa.save(qa.Model(QuantumCircuit(1), "Z"), "model.qadv")
        >>> qa.load("model.qadv").predict([[1, 0]]).tolist()
        [0]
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
