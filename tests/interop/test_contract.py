"""What every kind of model must satisfy. References are the original's own methods."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from qiskit.circuit import Parameter
from qiskit.circuit.library import real_amplitudes, z_feature_map, zz_feature_map
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.algorithms import QSVC, VQC, PegasosQSVC
from qiskit_machine_learning.kernels import (
    FidelityStatevectorKernel,
    TrainableFidelityStatevectorKernel,
)
from qiskit_machine_learning.neural_networks import EstimatorQNN
from qiskit_machine_learning.optimizers import COBYLA
from qiskit_machine_learning.primitives import QMLSampler
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler
from sklearn.svm import SVC

import qadv_qiskit as qa
from tests import reference

IRIS, SPECIES = load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])
ALL = IRIS[::3], NAMES[SPECIES[::3]]
TWO = IRIS[50::3], NAMES[SPECIES[50::3]]


class Case(NamedTuple):
    """`outputs` gives the original's scores, signed as a Model's, and `predict` its labels."""

    model: object
    X: object
    y: object
    outputs: Callable
    predict: Callable


def fitted(estimator, data, sign=-1):
    X, y = data
    estimator.fit(X, y)

    def like_X(rows):
        return pd.DataFrame(rows, columns=X.columns) if hasattr(X, "columns") else rows

    def outputs(rows):
        return sign * estimator.decision_function(like_X(rows)).reshape(len(rows), -1)

    return Case(estimator, X, y, outputs, lambda rows: estimator.predict(like_X(rows)))


def small(**options):
    return qa.QuantumClassifier(**{"reps": 1, "steps": 40, "random_state": 0} | options)


def kernel(width=2):
    return FidelityStatevectorKernel(feature_map=zz_feature_map(width, reps=1))


def to_angles():
    return StandardScaler(), PCA(2), MinMaxScaler()


def named_columns():
    X = pd.DataFrame(TWO[0], columns=["a", "b", "c", "d"])
    columns = ColumnTransformer([("x", RobustScaler(), ["d", "a"]), ("y", "passthrough", ["c"])])
    return fitted(make_pipeline(columns, small(feature_map=z_feature_map(3, 1))), (X, TWO[1]))


def search():
    pipeline = make_pipeline(SelectKBest(k=3), MinMaxScaler((0.2, 1)), small())
    return fitted(GridSearchCV(pipeline, {"quantumclassifier__reps": [0, 1]}, cv=2), TWO)


def trained_kernel():
    circuit, angle = zz_feature_map(2, reps=1), Parameter("a")
    circuit.ry(angle * circuit.parameters[0], 1)
    trainable = TrainableFidelityStatevectorKernel(feature_map=circuit, training_parameters=[angle])
    trainable.assign_training_parameters([0.7])
    return fitted(make_pipeline(*to_angles(), QSVC(quantum_kernel=trainable)), TWO)


def vqc_pipeline():
    feature_map, ansatz = z_feature_map(2, 1), real_amplitudes(2, reps=1)
    vqc = VQC(
        feature_map=feature_map,
        ansatz=ansatz,
        optimizer=COBYLA(12),
        sampler=QMLSampler(),
        initial_point=np.full(4, 0.3),
    )
    pipeline = make_pipeline(*to_angles(), vqc).fit(*TWO)

    def outputs(rows):
        return vqc.neural_network.forward(pipeline[:-1].transform(rows), vqc.weights)

    def predict(rows):  # Pipeline.predict itself asks the VQC for tags that it lacks
        return np.ravel(vqc.predict(pipeline[:-1].transform(rows)))

    return Case(pipeline, *TWO, outputs, predict)


def preprocess_argument():
    steps, inner = make_pipeline(*to_angles()).fit(TWO[0]), reference.angle_model()
    model = qa.Model(
        inner.circuit,
        inner.observables,
        weights=inner.weights,
        inputs=inner.inputs,
        preprocess=steps,
    )

    def outputs(rows):
        return reference.outputs(inner, steps.transform(rows))

    def predict(rows):
        return (outputs(rows)[:, 0] <= 0).astype(int)

    return Case(model, TWO[0], predict(TWO[0]), outputs, predict)


def labelled_by_itself(model, outputs):
    """A case whose scores are one a class, on rows that it gets right by definition."""

    def predict(rows):
        return outputs(rows).argmax(axis=1)

    return Case(model, TWO[0], predict(TWO[0]), outputs, predict)


def pennylane_qnode(embed):
    qml = pytest.importorskip("pennylane")
    weights = np.random.default_rng(0).normal(size=(2, 2, 3))

    @qml.qnode(qml.device("default.qubit", wires=2))
    def qnode(x, weights):
        embed(qml, x)
        qml.StronglyEntanglingLayers(weights, wires=[0, 1])
        return qml.probs(wires=0)

    def outputs(rows):
        return np.array([qnode(row, weights) for row in rows])

    return labelled_by_itself(qa.Model.from_pennylane(qnode, weights), outputs)


def as_angles(qml, x):
    qml.AngleEmbedding(x[:2], wires=[0, 1])
    qml.IQPEmbedding(np.arctan(x[2:]), wires=[0, 1])


def as_amplitudes(qml, x):
    qml.AmplitudeEmbedding(x, wires=[0, 1], normalize=True)


def torch_module():
    torch = pytest.importorskip("torch")
    from qiskit_machine_learning.connectors import TorchConnector

    feature_map, ansatz = zz_feature_map(2, reps=1), real_amplitudes(2, reps=1)
    qnn = EstimatorQNN(
        circuit=feature_map.compose(ansatz),
        observables=[SparsePauliOp("ZI"), SparsePauliOp("XZ")],
        input_params=feature_map.parameters,
        weight_params=ansatz.parameters,
        default_precision=0,
    )
    torch.manual_seed(0)
    layers = torch.nn.Linear(4, 2), torch.nn.Sigmoid(), TorchConnector(qnn), torch.nn.Linear(2, 3)
    module = torch.nn.Sequential(*layers).double()

    @torch.no_grad()
    def outputs(rows):  # layer by layer, since a connector rounds to single precision
        values = qnn.forward(module[:2](torch.tensor(rows)).numpy(), module[2].weight.numpy())
        return module[3](torch.tensor(values)).numpy()

    return labelled_by_itself(module, outputs)


KINDS = {
    "angle pipeline": lambda: fitted(
        make_pipeline(*to_angles(), small(feature_map=z_feature_map(2, 1))), TWO
    ),
    "amplitude pipeline": lambda: fitted(
        make_pipeline(StandardScaler(), small(num_qubits=2)), ALL, sign=1
    ),
    "named columns": named_columns,
    "grid search": search,
    "preprocess=": preprocess_argument,
    "VQC pipeline": vqc_pipeline,
    "QSVC": lambda: fitted(QSVC(quantum_kernel=kernel()), (TWO[0][:, 2:] / 3, TWO[1])),
    "SVC of three classes": lambda: fitted(
        make_pipeline(*to_angles(), SVC(kernel=kernel().evaluate, decision_function_shape="ovo")),
        ALL,
        sign=1,
    ),
    "PegasosQSVC": lambda: fitted(
        PegasosQSVC(quantum_kernel=kernel(), C=10, num_steps=30, seed=0),
        (TWO[0][:, 2:] / 3, TWO[1]),
        sign=1,
    ),
    "trained kernel": trained_kernel,
    "PennyLane angles": lambda: pennylane_qnode(as_angles),
    "PennyLane amplitudes": lambda: pennylane_qnode(as_amplitudes),
    "PyTorch module": torch_module,
}


@cache
def build(kind):
    return KINDS[kind]()


@pytest.fixture(params=KINDS)
def case(request):
    return build(request.param)


def threat_for(case):
    return qa.Linf(0.1 * np.asarray(case.X).std(axis=0))


def test_it_predicts_as_the_original_and_survives_saving(case, rng):
    rows = np.asarray(case.X) + rng.normal(0, 0.2, np.shape(case.X))
    qa.save(case.model, "model.qadv")
    model = qa.load("model.qadv")
    np.testing.assert_allclose(model.expectations(rows), case.outputs(rows), atol=1e-8)
    assert model.predict(rows).tolist() == list(case.predict(rows))


def test_its_gradient_is_that_of_the_original(case):
    row = np.asarray(case.X)[3]
    wanted = reference.derivative(lambda x: case.outputs(x[None])[0], row)
    for engine in (None, "aer"):
        found = qa.input_gradient(case.model, row[None], engine).values[0]
        np.testing.assert_allclose(found, wanted, atol=1e-6)


def test_examples_fool_the_original_and_proofs_hold_for_it(case, rng):
    X, y, threat = np.asarray(case.X), np.asarray(case.y), threat_for(case)
    found = qa.attack(case.model, case.X, case.y, threat, seed=0)
    assert (np.abs(found.examples - X) <= np.add(threat.eps, 1e-12)).all()
    assert np.array_equal(found.success, case.predict(found.examples) != y)
    proved = qa.certify(case.model, case.X, case.y).robust(threat)
    assert proved.any() and not (proved & found.success).any()
    corners = X[proved] + threat.eps * rng.choice([-1, 1], X[proved].shape)
    assert np.array_equal(case.predict(corners), y[proved])


def test_it_goes_to_a_report(case):
    report = qa.audit(case.model, case.X, case.y, threat_for(case))
    assert report.clean_accuracy == np.mean(case.predict(np.asarray(case.X)) == case.y)
    assert report.certified_accuracy <= report.attacked_accuracy <= report.clean_accuracy


@pytest.mark.parametrize("extra", [-1, 1])
def test_rows_of_another_width_are_refused(case, extra):
    X = np.asarray(case.X)
    rows = np.hstack([X, X])[:, : X.shape[1] + extra]
    with pytest.raises(ValueError, match=rf"{rows.shape[1]} features.*takes {X.shape[1]}"):
        qa.audit(case.model, rows, case.y, qa.Linf(0.1))
