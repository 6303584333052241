import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit, qasm2, qasm3, qpy
from qiskit.circuit import Parameter
from qiskit.circuit.library import efficient_su2, z_feature_map

import qadv_qiskit as qa
from tests import reference
from tests.engines.test_exact import MatrixOnly

STORED = Path(__file__).parents[1] / "stored"


def test_models_come_back_whole(rng):
    for model in (
        reference.amplitude_model(
            3, [reference.pauli_sum(3, rng) for _ in range(3)], classes=["<b>", "é", 3]
        ),
        reference.angle_model(12),
        reference.amplitude_model(2, classes=[True, False]),
    ):
        qa.save(model, "deep/er/model.qadv")
        again, X = qa.load("deep/er/model.qadv"), rng.normal(size=(3, model.num_features))
        assert np.array_equal(again.expectations(X), model.expectations(X))
        assert (again.classes.tolist(), again.classes.dtype) == (
            model.classes.tolist(),
            model.classes.dtype,
        )
        assert again.circuit == model.circuit


@pytest.mark.parametrize(
    "options", [{"num_qubits": 1}, {"feature_map": z_feature_map(3), "engine": "aer"}]
)
def test_classifiers_come_back_whole_but_for_their_engine(options, rng):
    X, y = pd.DataFrame(rng.normal(size=(8, 3)), columns=list("abc")), pd.Series(["x", "y"] * 4)
    clf = qa.QuantumClassifier(reps=1, steps=2, random_state=0, callback=print, **options).fit(X, y)
    qa.save(clf, "clf")
    again = qa.load("clf")
    np.testing.assert_allclose(again.predict_proba(X), clf.predict_proba(X), atol=1e-12)
    assert again.get_params() == clf.get_params() | {"engine": None, "callback": None}
    assert (again.history_, list(again.feature_names_in_)) == (clf.history_, ["a", "b", "c"])


def test_files_of_format_1_still_open():
    clf = qa.load(STORED / "classifier-1.qadv")
    assert clf.decision_function([[1, 2, 3, 4, 5]]) == pytest.approx(
        json.loads((STORED / "expected.json").read_text())
    )
    Path("journal").write_bytes((STORED / "journal-1.sqlite").read_bytes())
    engine = qa.load_engine("aer", journal="journal")
    [entry] = engine.executor.journal.entries()
    assert entry.state == "done"
    assert -engine.executor.journal.results(entry)[0].values == pytest.approx(
        clf.decision_function([[1, 2, 3, 4, 5]])[0]
    )


def test_damaged_and_newer_files():
    qa.save(reference.amplitude_model(2), "good")
    content = Path("good").read_bytes()
    for damaged in (b"", content[:-40], content[:100] + b"\xff\x00" + content[102:], b"text"):
        Path("bad").write_bytes(damaged)
        with pytest.raises(qa.QadvError, match="is damaged"):
            qa.load("bad")
    with zipfile.ZipFile("newer", "w") as archive:
        archive.writestr("header.json", json.dumps({"format": "qadv-model", "version": 3}))
    with pytest.raises(qa.QadvError, match="newer format version 3"):
        qa.load("newer")


def test_a_failed_save_leaves_the_old_file(monkeypatch):
    qa.save(reference.amplitude_model(2), "model")
    before, circuit = Path("model").read_bytes(), QuantumCircuit(1)
    circuit.append(MatrixOnly(Parameter("t")), [0])
    with pytest.raises(ValueError, match="custom gate"):
        qa.save(qa.Model(circuit, "Z", weights=[1]), "model")

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(qa.QadvError, match="No space left"):
        qa.save(reference.amplitude_model(3), "model")
    assert os.listdir() == ["model"] and Path("model").read_bytes() == before


def write_qpy(circuit, path):
    with open(path, "wb") as file:
        qpy.dump(circuit, file)


@pytest.mark.parametrize(
    "write", [qasm2.dump, lambda c, p: Path(p).write_text(qasm3.dumps(c)), write_qpy]
)
def test_circuit_files(write, rng):
    model, X = reference.amplitude_model(2), rng.normal(size=(2, 4))
    circuit = model.bound_circuit
    circuit.sx(1)
    circuit.measure_all()
    write(circuit, "circuit")
    np.testing.assert_allclose(
        qa.load("circuit").expectations(X), reference.outputs(model, X), atol=1e-12
    )


@pytest.mark.parametrize("write", [lambda c, p: Path(p).write_text(qasm3.dumps(c)), write_qpy])
def test_circuit_files_with_parameters_keep_their_order(write, rng):
    features = z_feature_map(11, reps=1)
    circuit = features.compose(efficient_su2(11, reps=1))
    model = qa.Model(circuit, "Z" * 11, inputs=features.parameters, weights=rng.normal(size=44))
    write(circuit, "circuit")
    again, X = (
        qa.load("circuit", observables="Z" * 11, inputs="x", weights=model.weights),
        rng.normal(size=(1, 11)),
    )
    np.testing.assert_allclose(again.expectations(X), reference.outputs(model, X), atol=1e-12)


def test_a_broken_circuit_file():
    Path("a.qasm").write_text("OPENQASM 2.0; qreg q[1]; nonsense q[0];")
    with pytest.raises(qa.QadvError, match="nonsense"):
        qa.load("a.qasm")


@pytest.mark.parametrize("name", ["classifier-2", "kernel-pipeline-2", "noisy-2", "measured-2"])
def test_files_of_format_2_open(name):
    expected = json.loads((STORED / "expected-2.json").read_text())
    model = qa.Model.from_classifier(qa.load(STORED / f"{name}.qadv"))
    np.testing.assert_allclose(model.expectations(expected["rows"]), expected[name], atol=1e-10)
