import numpy as np
import pytest
from qiskit.quantum_info import SparsePauliOp
from sklearn.base import clone

import qadv_qiskit as qa
from tests import reference

OWN = [SparsePauliOp(["IIXX", "ZIII"], [1, 0.5]), "IIZI", {"IZII": 1.0}]


@pytest.fixture(scope="module")
def three():
    return qa.load_dataset("digits", classes=(0, 1, 2))


@pytest.mark.parametrize("readout", ["table", "outcomes", "z", OWN], ids=lambda r: str(r)[:8])
def test_each_readout_trains_and_is_saved_whole(readout, three):
    X, y, X_test, y_test = three
    clf = qa.QuantumClassifier(4, reps=3, readout=readout, steps=200, random_state=0).fit(X, y)
    assert clf.score(X_test, y_test) > 0.9
    wanted = reference.outputs(clf.model_, X[:2])
    np.testing.assert_allclose(clf.decision_function(X[:2]), wanted, atol=1e-12)
    qa.save(clf, "clf.qadv")
    loaded = qa.load("clf.qadv")
    np.testing.assert_allclose(loaded.predict_proba(X_test), clf.predict_proba(X_test), atol=1e-12)
    assert type(clone(loaded).set_params(steps=1).fit(X, y).model_.readout) is type(
        clf.model_.readout
    )


def test_named_readouts_read_the_qubits_that_they_say(three):
    def labels(**options):
        clf = qa.QuantumClassifier(4, reps=0, steps=0, **options).fit(*three[:2])
        return [sorted(one.paulis.to_labels()) for one in clf.model_.observables]

    assert labels(readout="z", readout_qubit=1) == [["IIZI"], ["IZII"], ["ZIII"]]
    assert labels(readout_qubit=2)[0] == ["IIII", "IZII", "ZIII", "ZZII"]
    assert len(labels()[0]) == 16


def test_the_default_for_many_classes_beats_the_others():
    X, y, X_test, y_test = qa.load_dataset("digits")
    scores = [
        qa.QuantumClassifier(5, reps=2, readout=readout, steps=300, random_state=0)
        .fit(X, y)
        .score(X_test, y_test)
        for readout in (None, "outcomes")
    ]
    assert scores[0] > scores[1] + 0.1


def test_a_table_is_one_circuit_a_row(three):
    X, y = three[:2]
    clf = qa.QuantumClassifier(3, reps=1, steps=20, random_state=0).fit(X, y)
    engine = qa.load_engine("aer", shots=200_000, seed=0)
    measured = engine.outputs(clf.model_, clf.model_.encode(X[:2]))
    assert measured.usage.circuits == 2
    np.testing.assert_allclose(measured.values, clf.decision_function(X[:2]), atol=0.01)


def test_the_size_of_the_users_observables_does_not_matter(digits):
    X, y = digits[:2]
    small, large = (
        qa.QuantumClassifier(reps=1, readout={"IZZ": size}, steps=30, random_state=0).fit(X, y)
        for size in (1e-4, 1e4)
    )
    assert small.model_.num_qubits == 3
    np.testing.assert_allclose(small.predict_proba(X), large.predict_proba(X), atol=1e-6)


def test_two_classes_by_a_table_or_by_two_observables(digits):
    X, y = digits[:2]
    for readout in ("table", ["IIZ", "IZI"]):
        clf = qa.QuantumClassifier(3, reps=2, readout=readout, steps=100, random_state=0).fit(X, y)
        assert clf.score(X, y) > 0.97
        assert np.array_equal(clf.decision_function(X) > 0, clf.predict(X) == 1)


def test_components_may_leave_qubits_spare(three):
    X, y = three[:2]
    model = qa.QuantumClassifier(5, reps=1, n_components=6, steps=0).fit(X, y).model_
    assert model.reducer.shape == (6, 64) and model.num_qubits == 5
    assert not model.reducer[:, ~X.any(axis=0)].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"readout": "tabel"}, "Did you mean 'table'"),
        ({"readout": "z", "num_qubits": 2}, "needs 3 qubits"),
        ({"readout": ["ZI", "IZ"]}, "2 observable.*3 classes"),
        ({"readout": ["ZI", "IZ", "ZZ"], "num_qubits": 3}, "disagree"),
        ({"readout": "table", "num_qubits": 13}, "at most 12 qubits"),
        ({"n_components": 4}, "more than the 3 features"),
    ],
)
def test_bad_readouts(options, message):
    with pytest.raises(ValueError, match=message):
        qa.QuantumClassifier(**options).fit(np.eye(3), [0, 1, 2])
