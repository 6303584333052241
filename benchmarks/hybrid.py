"""PGD on hybrid networks: ours, against the Toolbox's through the stock `TorchConnector`.

    python -m benchmarks.hybrid [rows]

Both take the same steps from the row itself, with true labels. Ours includes reading the module.
The stock connector gets an exact Estimator, and is timed with its weight gradients, which it always
computes, and without them. The module itself judges all examples.
"""

import sys
from time import process_time

import numpy as np
import torch
from art.attacks.evasion import ProjectedGradientDescent
from art.estimators.classification import PyTorchClassifier
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.gradients import ParamShiftEstimatorGradient
from qiskit_machine_learning.neural_networks import EstimatorQNN
from qiskit_machine_learning.primitives import QMLEstimator
from torch import nn

import qadv_qiskit as qa
from benchmarks.measure import duration, ratio, table
from qadv_qiskit.interop.network import ModelNetwork

QUBITS, STEPS, EPS = 4, 10, 0.1
FRONTS = {
    "Linear, tanh (a Model)": lambda: [nn.Flatten(), nn.Linear(64, QUBITS), nn.Tanh()],
    "Convolution, ReLU, pooling, linear, tanh": lambda: [
        *(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(36, QUBITS), nn.Tanh()),
    ],
}


def stock_network(weights=None):
    """The quantum layer. Given weights, they are written into the circuit."""
    features, ansatz = z_feature_map(QUBITS, reps=1), real_amplitudes(QUBITS, reps=2)
    if weights is not None:
        ansatz = ansatz.assign_parameters(weights)
    estimator = QMLEstimator(default_precision=0)
    return EstimatorQNN(
        circuit=features.compose(ansatz),
        observables=[SparsePauliOp(label) for label in ("IIIZ", "ZIII")],
        input_params=features.parameters,
        weight_params=ansatz.parameters,
        estimator=estimator,
        gradient=ParamShiftEstimatorGradient(estimator),
        input_gradients=True,
        default_precision=0,
    )


def trained(front, X, y):
    """The layers round the circuit, and the circuit's weights. Training runs on our engine."""
    torch.manual_seed(0)
    network = stock_network()
    layer = TorchConnector(ModelNetwork(qa.Model.from_qnn(network, np.zeros(network.num_weights))))
    before, after = front(), nn.Linear(2, 2)
    module = nn.Sequential(*before, layer, after)
    optimizer = torch.optim.Adam(module.parameters(), 0.02)
    for _ in range(100):
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(torch.tensor(X)), torch.tensor(y)).backward()
        optimizer.step()
    return before, layer.weight.detach().numpy(), after


def timed(work):
    start = process_time()
    return work(), process_time() - start


def compare(name, count):
    X, y, X_test, y_test = qa.load_dataset("digits", classes=(3, 8))
    X, X_test = (rows.reshape(-1, 1, 8, 8).astype(np.float32) for rows in (X, X_test[:count]))
    y, y_test = (y == 8).astype(int), (y_test[:count] == 8).astype(int)
    before, weights, after = trained(FRONTS[name], X, y)
    stock = nn.Sequential(*before, TorchConnector(stock_network(), weights), after)
    bound = nn.Sequential(*before, TorchConnector(stock_network(weights)), after)

    def ours():
        threat = qa.Linf(EPS, bounds=(0, 1))
        return qa.attack(stock, X_test, y_test, threat, steps=STEPS, restarts=1, seed=0).examples

    def theirs(module):
        adapter = PyTorchClassifier(module, nn.CrossEntropyLoss(), (1, 8, 8), 2, clip_values=(0, 1))
        search = ProjectedGradientDescent(
            adapter, eps=EPS, eps_step=EPS / 4, max_iter=STEPS, batch_size=count, verbose=False
        )
        return search.generate(X_test, y_test)

    def accuracy(rows):
        scores = stock(torch.tensor(rows, dtype=torch.float32))
        return f"{np.mean(scores.argmax(axis=1).numpy() == y_test):.1%}"

    _, first_call = timed(ours)
    our_examples, our_time = timed(ours)
    their_examples, their_time = timed(lambda: theirs(stock))
    _, bound_time = timed(lambda: theirs(bound))
    return (
        name,
        f"{duration(our_time)} ({duration(first_call)} at first)",
        f"{duration(their_time)}, {ratio(their_time / our_time)}",
        f"{duration(bound_time)}, {ratio(bound_time / our_time)}",
        *map(accuracy, (X_test, our_examples, their_examples)),
    )


def main(count=40):
    print(f"Digits 3 against 8, {count} rows, L∞ {EPS}, {STEPS} steps. Times are CPU seconds.")
    heads = ("Before the circuit", "Ours", "Toolbox", "Toolbox, weights bound")
    table((*heads, "Clean", "Ours leaves", "Theirs leaves"), (compare(n, count) for n in FRONTS))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
