"""How near the proofs for gate angles and for `LocalUnitary` come to the attacks. About 5 minutes.

    python -m benchmarks.certificates [section ...]

Sections: table, pca, radius, ren, others, noise, rotations. The data come from QADV_DATA_DIR, and
"others" needs PyTorch. All settings are the defaults. "Unbroken" is the share of rows that are
right and for which no example was found, so the true robust accuracy lies between it and "Proved".
"""

import os
import sys
from functools import cache
from pathlib import Path
from time import perf_counter, process_time

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.circuit.library import zz_feature_map
from qiskit.quantum_info import SparsePauliOp
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import qadv_qiskit as qa
from benchmarks.measure import duration, table

HEADS = ("Model", "Threat", "Rows", "Right", "Proved", "Unbroken", "Time", "Processor time")
REFERENCE_BUDGETS = [
    ("zz4", 0.02),
    ("zz6", 0.05),
    ("ry8", 0.05),
    ("ry8", 0.1),
    ("upload4", 0.1),
    ("upload8", 0.05),
    ("upload8", 0.1),
]


def timed(work):
    """The result, and the time on the clock and on the processor."""
    clock, processor = perf_counter(), process_time()
    return work(), duration(perf_counter() - clock), duration(process_time() - processor)


def line(name, model, X, y, threat):
    def prove():
        proof = qa.certify(model, X, y, progress=False)
        return proof.correct, proof.findings(threat)

    (correct, found), *times = timed(prove)
    shares = correct.mean(), found.proved.mean(), 1 - found.broken.mean()
    return name, threat, len(y), *(f"{share:.1%}" for share in shares), *times


def data_file(*parts):
    return Path(os.environ["QADV_DATA_DIR"], *parts)


def reference(name):
    data = np.load(data_file("angle", f"{name}.npz"))
    loaded = qa.load(data_file("angle", f"{name}.qadv"))
    return getattr(loaded, "model_", loaded), data["X"], data["y"]


@cache
def three_and_five():
    return qa.load_dataset("mnist", classes=(3, 5))


def reduction(features):
    return make_pipeline(PCA(features, random_state=0), MinMaxScaler()).fit(three_and_five()[0])


def reference_models():
    table(HEADS, (line(name, *reference(name), qa.Linf(eps)) for name, eps in REFERENCE_BUDGETS))


def behind_pca():
    *_, X, y = three_and_five()
    reduced = reduction(8)
    models = {name: reference(name)[0].behind(reduced) for name in ("ry8", "upload8")}
    threats = [qa.Linf(eps, bounds=(0, 1)) for eps in (0.05, 0.1)]
    rows = (line(f"PCA, {n}", m, X[:200], y[:200], t) for n, m in models.items() for t in threats)
    table(HEADS, rows)


def sixteen_features():
    """MNIST 3 against 5 in 16 components, which four qubits take in four layers."""
    X, y, X_test, y_test = three_and_five()
    reduced, x, circuit = reduction(16), ParameterVector("x", 16), QuantumCircuit(4)
    for layer in range(4):
        for qubit in range(4):
            (circuit.rx if layer % 2 else circuit.ry)(np.pi * x[4 * layer + qubit], qubit)
        for qubit in range(3):
            circuit.cx(qubit, qubit + 1)
    classifier = qa.QuantumClassifier(feature_map=circuit, reps=4, random_state=0, progress=False)
    classifier.fit(reduced.transform(X[:2000]), y[:2000])
    return classifier, reduced.transform(X_test), y_test


def radius_line(name, model, X, y, norm):
    proof = qa.certify(model, X, y, progress=False)
    radii, *times = timed(lambda: proof.nearest(norm))
    proved, found = radii.proved[proof.correct].mean(), radii.found[proof.correct].mean()
    return name, norm, len(y), f"{proved:.4f}", f"{found:.4f}", f"{proved / found:.1%}", *times


def radii():
    cases = {name: reference(name) for name in dict(REFERENCE_BUDGETS)}
    cases["16 features on 4 qubits"] = sixteen_features()
    rows = (
        radius_line(name, model, X[:count], y[:count], norm)
        for norm, count in (("Linf", 50), ("L2", 20))
        for name, (model, X, y) in cases.items()
    )
    table(("Model", "Norm", "Rows", "Mean proved", "Mean found", "Share", *HEADS[-2:]), rows)


def ren():
    """The classifier of Ren et al. (2022), with 260 features on 10 qubits."""
    data = np.load(data_file("ren", "medical.npz"))
    x, circuit = ParameterVector("x", 260), QuantumCircuit(10)
    angles = (feature + weight for feature, weight in zip(x, data["theta"], strict=True))
    for layers in (8, 6, 6, 6):
        for layer in range(layers):
            for qubit in range(10):
                (circuit.rz if layer % 2 else circuit.rx)(next(angles), qubit)
        for qubit in (0, 2, 4, 6, 8, 1, 3, 5, 7):
            circuit.cx(qubit, qubit + 1)
    model = qa.Model(circuit, "IIIIIZIIII", inputs=list(x))
    threats = qa.Linf(0.005), qa.Linf(0.01)
    table(HEADS, (line("Ren et al.", model, data["X_test"], data["y_test"], t) for t in threats))


def kernel_machine():
    from qiskit_machine_learning.algorithms import QSVC
    from qiskit_machine_learning.kernels import FidelityStatevectorKernel

    X, X_test, y, y_test = train_test_split(*load_iris(return_X_y=True), random_state=0)
    machine = QSVC(quantum_kernel=FidelityStatevectorKernel(feature_map=zz_feature_map(4, reps=1)))
    pipeline = make_pipeline(MinMaxScaler(), machine).fit(X, y)
    for threat in (qa.Linf(0.05), qa.Linf(0.1), qa.L2(0.2)):
        yield line("QSVC on iris", pipeline, X_test, y_test, threat)


def hybrid_network():
    from qiskit_machine_learning.connectors import TorchConnector
    from torch import nn

    from benchmarks.hybrid import QUBITS, stock_network, trained

    X, y, X_test, y_test = three_and_five()
    before, weights, after = trained(
        lambda: [nn.Linear(784, QUBITS), nn.Tanh()],
        X[:2000].astype(np.float32),
        (y[:2000] == 5).astype(int),
    )
    module = nn.Sequential(*before, TorchConnector(stock_network(), weights), after)
    rows, labels = X_test[:200].astype(np.float32), (y_test[:200] == 5).astype(int)
    for eps in (0.02, 0.05):
        yield line("Hybrid on MNIST 3/5", module, rows, labels, qa.Linf(eps, bounds=(0, 1)))


def others():
    table(HEADS, (*kernel_machine(), *hybrid_network()))


def noisy_models():
    from qiskit_ibm_runtime.fake_provider import FakeBoston

    device = FakeBoston()

    def noisy(name, eps):
        model, X, y = reference(name)
        return line(f"{name}, FakeBoston", model.with_noise(device), X, y, qa.Linf(eps))

    table(HEADS, (noisy(name, eps) for name, eps in dict(REFERENCE_BUDGETS[::-1]).items()))


def ising_chain(qubits):
    """Ground states in a transverse field, labelled by their phase: 80 to train on, 60 to test."""
    fields = np.random.default_rng(0).uniform(0.2, 1.8, 140)
    bonds = [("ZZ", [qubit, qubit + 1], -1) for qubit in range(qubits - 1)]
    sites = [("X", [qubit], -1) for qubit in range(qubits)]
    parity = [("X" * qubits, range(qubits), -1)]  # which picks the even ground state
    fixed, field = (
        SparsePauliOp.from_sparse_list(terms, qubits).to_matrix().real
        for terms in (bonds + parity, sites)
    )
    states = np.array([np.abs(np.linalg.eigh(fixed + h * field)[1][:, 0]) for h in fields])
    labels = (fields > 1).astype(int)
    classifier = qa.QuantumClassifier(qubits, reps=4, random_state=0, progress=False)
    return classifier.fit(states[:80], labels[:80]).model_, states[80:], labels[80:]


def images_as_states(qubits):
    X, y, X_test, y_test = qa.load_dataset("mnist", classes=(0, 1))
    classifier = qa.QuantumClassifier(qubits, random_state=0, progress=False)
    model = classifier.fit(X[:1500], y[:1500]).model_
    return model.unprocessed, model.encode(X_test[:60]).values, y_test[:60]


def halving_angle(model, states, labels):
    """An angle at which the attack breaks about half the states."""
    low, high = 0.0, 1.5
    for _ in range(8):
        middle = (low + high) / 2
        threat = qa.LocalUnitary(middle)
        broken = qa.attack(
            model, states, labels, threat, method="pgd", steps=20, restarts=4
        ).success
        low, high = (low, middle) if broken.mean() > 0.5 else (middle, high)
    return round(low, 3)


def rotation_lines():
    for qubits in (4, 8):
        for name, make in (("Ising chain", ising_chain), ("MNIST 0/1", images_as_states)):
            model, states, labels = make(qubits)
            states = states.astype(complex)
            angle = halving_angle(model, states, labels)
            for threat in (qa.LocalUnitary(angle), qa.LocalUnitary(angle / 2)):
                yield line(f"{name}, {qubits} qubits", model, states, labels, threat)


SECTIONS = {
    "table": reference_models,
    "pca": behind_pca,
    "radius": radii,
    "ren": ren,
    "others": others,
    "noise": noisy_models,
    "rotations": lambda: table(HEADS, rotation_lines()),
}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
