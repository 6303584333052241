"""Pipelines, kernels, mixed states, many classes and the default attack. About a minute.

The images come from QADV_DATA_DIR, or are downloaded. Attacks here run on test images, and the
defaults that they use were chosen on training images.
"""

import warnings
from functools import partial

import cvxpy
import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import zz_feature_map
from qiskit.quantum_info import Operator, random_density_matrix
from qiskit_machine_learning.algorithms import QSVC
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import qadv_qiskit as qa
from benchmarks.circuits import make_model, make_rows
from benchmarks.measure import duration, once, race, ratio, table

PIXELS = (0, 1)


def rotations(width, axes=("ry",)):
    """One feature for each qubit and axis, as an angle from 0 to π."""
    circuit, features = QuantumCircuit(width), iter(ParameterVector("x", width * len(axes)))
    for axis in axes:
        for qubit in range(width):
            getattr(circuit, axis)(np.pi * next(features), qubit)
    return circuit


def behind_pca(feature_map, X, y):
    """A Pipeline from pixels to gate angles."""
    clf = qa.QuantumClassifier(feature_map=feature_map, reps=3, steps=300, random_state=0)
    reducer = PCA(feature_map.num_parameters, random_state=0)
    return make_pipeline(reducer, MinMaxScaler(), clf).fit(X, y)


def compared(work, peer, target, ours, theirs, scale=1):
    """A row of the table. The peer does one part in `scale` of the work."""
    times = race({"ours": ours, "theirs": theirs})
    own, other = times["ours"], scale * times["theirs"]
    return work, duration(own), peer, duration(other), ratio(other / own), target


def kernel_machine():
    random = np.random.default_rng(0)
    X, y = random.random((200, 4)), np.arange(200) % 2
    kernel = FidelityStatevectorKernel(feature_map=zz_feature_map(4))
    svc, rows, step = QSVC(quantum_kernel=kernel, C=0.01).fit(X, y), random.random((20, 4)), 1e-6
    assert len(svc.support_) == 200

    def differences():
        # Each call has new points, as in an attack, so only the support vectors' states are cached.
        rows[:] = random.random(rows.shape)
        points = rows[:, None] + step * np.eye(5, 4, -1)
        values = svc.decision_function(points.reshape(-1, 4)).reshape(-1, 5)
        return (values[:, 1:] - values[:, :1]) / step

    model = qa.Model.from_classifier(svc)
    np.testing.assert_allclose(differences(), -qa.input_gradient(svc, rows).values[:, 0], atol=1e-4)
    work, peer = "Gradients of 20 rows, `QSVC` with 200 support vectors", "Forward differences"
    yield compared(work, peer, "100×", lambda: qa.input_gradient(model, rows), differences)
    work = "… reading the `QSVC` again in each call"
    yield compared(work, peer, "", lambda: qa.input_gradient(svc, rows), differences)


def nearest_by_program(state, form):
    """The least infidelity from a state of full rank to one on which the form is not positive."""
    size = len(state)
    block = cvxpy.Variable((2 * size, 2 * size), hermitian=True)
    other = block[size:, size:]
    constraints = [
        block >> 0,
        block[:size, :size] == state,
        cvxpy.real(cvxpy.trace(other)) == 1,
        cvxpy.real(cvxpy.trace(form @ other)) <= 0,
    ]
    root_fidelity = cvxpy.Maximize(cvxpy.real(cvxpy.trace(block[:size, size:])))
    with warnings.catch_warnings(action="ignore"):
        return 1 - cvxpy.Problem(root_fidelity, constraints).solve("SCS") ** 2


def mixed_states():
    model, solved = make_model("qcnn", 4), 8
    states = np.array([random_density_matrix(16, seed=seed).data for seed in range(80)])
    y, unitary = model.predict(states), Operator(model.bound_circuit).data
    form = unitary.conj().T @ model.observables[0].to_matrix() @ unitary

    def ours():
        return qa.certify(model.with_weights(model.weights), states, y).infidelity

    def theirs():
        return [nearest_by_program(states[i], (1 - 2 * y[i]) * form) for i in range(solved)]

    np.testing.assert_allclose(theirs(), ours()[:solved], atol=1e-3)
    work, peer = "Certifying 80 mixed states on 4 qubits", f"CVXPY with SCS, scaled from {solved}"
    yield compared(work, peer, "1,000×", ours, theirs, scale=80 / solved)


def through_pca():
    """The attack on pixels, beside the one on reduced rows whose budget breaks as many."""
    X, y, images, labels = qa.load_dataset("mnist", classes=(3, 5))
    pipeline, images, labels = behind_pca(rotations(8), X, y), images[:200], labels[:200]
    reduced, on_pixels = pipeline[:-1].transform(images), qa.Linf(0.05, bounds=PIXELS)
    goal = qa.attack(pipeline, images, labels, on_pixels, seed=0).robust_accuracy
    proof = qa.certify(pipeline[-1], reduced, labels)
    threats = [qa.Linf(eps) for eps in np.arange(0.01, 0.08, 0.005)]
    on_reduced = min(threats, key=lambda threat: abs(proof.robust_accuracy(threat) - goal))
    for method in ("pgd", "auto"):
        options = {"method": method, "seed": 0}
        times = race({
            "pixels": lambda o=options: qa.attack(pipeline, images, labels, on_pixels, **o),
            "reduced": lambda o=options: qa.attack(pipeline[-1], reduced, labels, on_reduced, **o),
        })  # fmt: skip
        yield method, *map(duration, times.values()), ratio(times["pixels"] / times["reduced"])


def default_attack():
    X, y, images, labels = qa.load_dataset("mnist", classes=range(10))
    X, y, images, labels = X[:10_000], y[:10_000], images[-500:], labels[-500:]
    amplitudes = qa.QuantumClassifier(8, steps=500, random_state=5).fit(X, y)
    angles = behind_pca(rotations(5, ("ry", "rz")), X, y)
    reduced = angles[:-1].transform(images)
    for name, model, rows, threat, steps in (
        ("Amplitudes", amplitudes, images, qa.Linf(0.05, bounds=PIXELS), 30),
        ("Amplitudes", amplitudes, images, qa.Linf(0.1, bounds=PIXELS), 30),
        ("Angles", angles[-1], reduced, qa.Linf(0.02), 15),
        ("Angles", angles[-1], reduced, qa.L2(0.12), 15),
    ):
        cells = []
        for options in ({"steps": 10, "restarts": 1}, {}, {"steps": steps, "restarts": 9}):

            def attack(data=(model, rows, labels, threat), options=options):
                return qa.attack(*data, method="pgd", seed=0, **options)

            left, seconds = attack().robust_accuracy, once(attack)
            cells.append(f"{left:.1%}, {duration(seconds)}")
        yield name, f"`{threat}`", *cells


def one_step():
    """What checking, searching and judging add to the gradient of a few rows."""
    for family, width in (("full", 4), ("su2", 8), ("re-uploading", 8), ("full", 12)):
        model, threat = make_model(family, width), qa.Linf(0.01)
        X = make_rows(model, 10)
        jobs = {
            "step": partial(qa.attack, model, X, model.predict(X), threat, method="step"),
            "gradient": partial(qa.input_gradient, model, X),
        }
        step, gradient = race(jobs, seconds=0.3).values()
        yield family, width, duration(step), duration(gradient), ratio(step / gradient)


def hundred_classes():
    random = np.random.default_rng(1)
    y = np.arange(2000) % 100
    X = random.normal(size=(100, 256))[y] + random.normal(size=(2000, 256))
    clf = qa.QuantumClassifier(8, reps=6, steps=150, random_state=0).fit(X, y)
    seconds = once(lambda: qa.certify(clf, X[:200], clf.predict(X[:200])).infidelity)
    yield "Certifying 200 rows of 100 classes on 8 qubits, exactly", duration(seconds), *[""] * 4


if __name__ == "__main__":
    parts = kernel_machine, mixed_states, hundred_classes
    heads = "Work", "Ours", "Peer", "Theirs", "Ratio", "Target"
    table(heads, (row for part in parts for row in part()))
    table(("Method", "On 784 pixels", "On the 8 reduced features", "Ratio"), through_pca())
    heads = "Encoding", "Threat", "10 steps, one start", "The default", "Every step and start"
    table(heads, default_attack())
    table(("Circuit", "Qubits", "One step on 10 rows", "Their gradient", "Ratio"), one_step())
