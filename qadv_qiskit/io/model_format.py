"""A `Model` as entries of a header and members of a zip file. docs/formats.md describes them."""

from dataclasses import asdict
from typing import Any

import numpy as np
from qiskit.quantum_info import SparsePauliOp

from qadv_qiskit.circuits.steps import with_plain_channels
from qadv_qiskit.engines.measured.model import MeasuredModel
from qadv_qiskit.io.members import Members
from qadv_qiskit.models.decisions import DECISIONS
from qadv_qiskit.models.features import Features
from qadv_qiskit.models.layout import Layout
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.noise import as_written, with_noisy_circuit
from qadv_qiskit.models.preprocessing import Affine
from qadv_qiskit.models.readouts import READOUTS

Header = dict[str, Any]


def write_stored_model(model: Model, members: Members) -> Header:
    """Add the model's members, and return its entries of the header."""
    if model.before_noise is not None:
        members.put_circuit("noise/circuit", model.circuit)
        members.put_arrays("noise/", {"offsets": np.array(model.before_noise.offsets)})
        model = as_written(model)
    members.put_circuit("circuit", with_plain_channels(model.circuit))
    members.put_arrays("", {"weights": model.weights})
    members.put_arrays("readout/", model.readout.arrays())
    members.put_arrays("preprocessing/", model.preprocessing.arrays())
    return {
        "features": asdict(model.features),
        "inputs": model.inputs and [parameter.name for parameter in model.inputs],
        "weights": [parameter.name for parameter in model.weight_parameters],
        "readout": type(model.readout).__name__,
        "decision": type(model.decision).__name__,
        "classes": model.classes,
        "class_type": model.classes.dtype.str,
        "layout": model.layout and asdict(model.layout),
    }


def _with_tuples(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in entry.items()}


def _named(kinds: Any, name: str) -> Any:
    return {kind.__name__: kind for kind in kinds}[name]


def _common_arguments(header: Header, members: Members) -> dict[str, Any]:
    return {
        "circuit": members.circuit("circuit"),
        "weights": dict(zip(header["weights"], members.arrays("weights")[""], strict=True)),
        "inputs": header["inputs"],
        "classes": np.array(header["classes"], header["class_type"]),
    }


def _read_version_1(header: Header, members: Members) -> Model:
    """Only a classifier's entry held the width and the names of the features."""
    classifier = header["classifier"] or {}
    return Model(
        **_common_arguments(header, members),
        observables=[SparsePauliOp.from_list(terms) for terms in header["observables"]],
        reducer=members.arrays("reducer").get(""),
        num_features=classifier.get("features"),
        feature_names=classifier.get("feature_names"),
    )


def read_stored_model(header: Header, members: Members) -> Model:
    """The model in a file of any version."""
    if header["version"] == 1:
        return _read_version_1(header, members)
    preprocessing = members.arrays("preprocessing/")
    kind = MeasuredModel if header["readout"] == "MeasuredMatrices" else Model
    model = kind(
        **_common_arguments(header, members),
        observables=_named(READOUTS, header["readout"])(**members.arrays("readout/")),
        preprocess=Affine(**preprocessing) if preprocessing else None,
        decision=_named(DECISIONS, header["decision"])(len(header["classes"])),
    )
    if noise := members.arrays("noise/"):
        model = with_noisy_circuit(model, members.circuit("noise/circuit"), noise["offsets"])
    layout = header["layout"] and Layout(**_with_tuples(header["layout"]))
    return model.replace(features=Features(**_with_tuples(header["features"])), layout=layout)
