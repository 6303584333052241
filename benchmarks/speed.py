"""The headline ratios, on `efficient_su2` with 8 qubits and reps=10. About 90 seconds."""

from functools import partial

import numpy as np
from qiskit import transpile
from qiskit_aer.primitives import EstimatorV2
from qiskit_machine_learning.neural_networks import EstimatorQNN

import qadv_qiskit as qa
from benchmarks.circuits import make_model, make_rows
from benchmarks.measure import duration, once, race, ratio, table, timed
from benchmarks.peers import PEERS, Qulacs
from qadv_qiskit import QuantumClassifier, input_gradient

ROWS, STEPS, BATCH = 2115, 200, 10


def beside_ours(first_calls, times):
    """A row for each entrant, the first of which is ours."""
    own = next(iter(times.values()))
    for name, time in times.items():
        yield name, duration(first_calls[name]), duration(time), ratio(time / own)


def input_gradients(model, peers):
    """Each call starts from the weights. Ours also builds its `Model`; a peer keeps its circuit."""
    X, circuit = make_rows(model, ROWS), model.circuit

    def ours():
        return input_gradient(qa.Model(circuit, "IIIIIIIZ", weights=model.weights), X).values[:, 0]

    name = "Ours, with building the `Model`"
    jobs, (expected, seconds) = {name: ours}, timed(ours)
    first_calls = {name: seconds}
    for peer, building in peers:
        ways = {f"{peer.name}, forming A": [way(peer).gradient for way in peer.finishers]}
        if isinstance(peer, Qulacs):
            ways["Qulacs, row by row"] = [peer.gradient]
        for name, options in ways.items():
            found, seconds = timed(partial(options[-1], X))
            np.testing.assert_allclose(found, expected, atol=1e-8)
            calls = [partial(option, X) for option in options]
            times = race({call: call for call in calls}, seconds=0.3)
            jobs[name], first_calls[name] = min(times, key=times.get), building + seconds
    yield from beside_ours(first_calls, race(jobs, seconds=2))


def training(model, peers):
    """Ours is a whole `fit`. A peer is charged only its gradients."""
    X, y = make_rows(model, 100), np.arange(100) % 2
    clf = QuantumClassifier.paper(num_qubits=8, steps=STEPS, batch_size=BATCH)
    jobs = {"Ours": lambda: clf.fit(X, y)}
    first_calls = {"Ours": once(jobs["Ours"])}
    for peer, building in peers:
        step = partial(peer.weight_gradient, X[:BATCH], 1.0 - 2 * y[:BATCH])
        jobs[peer.name] = lambda step=step: [step() for _ in range(STEPS)]
        first_calls[peer.name] = building + once(jobs[peer.name])
    yield from beside_ours(first_calls, race(jobs))


def on_aer():
    model = make_model("su2", 8)
    X, found = make_rows(model, 1), {}

    def literal():
        circuits = [qa.kappa_circuit(model, X[0], i) for i in range(256)]
        flat = transpile(
            circuits, basis_gates=["ry", "rz", "h", "x", "cx", "cz"], optimization_level=0
        )
        results = EstimatorV2().run([(circuit, "Z" + "I" * 8) for circuit in flat]).result()
        image, unit = np.array([r.data.evs for r in results]), X[0] / np.linalg.norm(X)
        found["literal"] = 2 * (image - (image @ unit) * unit) / np.linalg.norm(X)

    def batched(method):
        engine = qa.load_engine("aer", gradient=method)
        found[method] = qa.input_gradient(model, X, engine).values[0, 0]

    batched("echo")  # imports Aer
    times = race(
        {"literal": literal, **{m: lambda m=m: batched(m) for m in ("hadamard", "echo")}}, 6
    )
    for method in ("hadamard", "echo"):
        np.testing.assert_allclose(found[method], found["literal"], atol=1e-9)
        own, peer = times[method], times["literal"]
        work = f"One gradient on Aer by `{method}`, with a new engine"
        yield work, duration(own), "256 literal circuits", duration(peer), ratio(peer / own)


def machine_learning():
    model = make_model("zz", 4)
    X = make_rows(model, 4)
    qnn = EstimatorQNN(
        circuit=model.circuit,
        observables=model.observables,
        input_params=model.inputs,
        weight_params=model.weight_parameters,
        input_gradients=True,
        default_precision=0.0,
    )
    jobs = {
        "ours": lambda: input_gradient(model, X).values,
        "theirs": lambda: qnn.backward(X, model.weights)[0],
    }
    np.testing.assert_allclose(jobs["theirs"](), jobs["ours"](), atol=1e-8)
    own, peer = race(jobs).values()
    work = "Input gradients of 4 rows, 4-qubit ZZ model"
    yield work, duration(own), "`EstimatorQNN.backward`", duration(peer), ratio(peer / own)


if __name__ == "__main__":
    su2 = make_model("su2", 8)
    built, heads = [timed(partial(kind, su2)) for kind in PEERS], ("First call", "Warm", "Ratio")
    table((f"Input gradients of {ROWS:,} rows", *heads), input_gradients(su2, built))
    table((f"{STEPS} training steps on batches of {BATCH}", *heads), training(su2, built))
    table(("Work", "Ours", "Peer", "Theirs", "Ratio"), [*on_aer(), *machine_learning()])
