"""The headline ratios, at 8 qubits and reps=10 unless a row says otherwise. About 5 minutes."""

import numpy as np
from qiskit import transpile
from qiskit_aer.primitives import EstimatorV2
from qiskit_machine_learning.neural_networks import EstimatorQNN

import qadv_qiskit as qa
from benchmarks.circuits import make_model, make_rows
from benchmarks.measure import duration, once, race, ratio, table
from benchmarks.peers import Jax, Lightning, Qulacs

STEPS = 200


def compare(work, target, ours, peers, divisor=1, check=True):
    if check:
        for peer in peers.values():
            np.testing.assert_allclose(peer(), ours(), atol=1e-8)
    times = {name: time / divisor for name, time in race({"ours": ours, **peers}, 3).items()}
    own = times.pop("ours")
    for name, time in times.items():
        yield work, duration(own), name, duration(time), ratio(time / own), f"{target}×"


def exact_engine():
    model = make_model("su2", 8)
    X, circuit, peers = make_rows(model, 2115), model.circuit, (Qulacs(model), Jax(model))

    def from_scratch():
        built = qa.Model(circuit, "IIIIIIIZ", weights=model.weights)
        return qa.input_gradient(built, X).values[:, 0]

    yield from compare(
        "Input gradients of 2,115 rows, with building the `Model`",
        25,
        from_scratch,
        {peer.name: lambda peer=peer: peer.input_gradient(X) for peer in peers},
    )
    compiling = once(lambda: peers[1].weight_gradient(X[:10], np.ones(10)))
    y, clf = np.arange(100) % 2, qa.QuantumClassifier.paper(num_qubits=8, steps=STEPS)
    yield from compare(
        f"A training step, batch of 10: a whole `fit` over its {STEPS} steps",
        4,
        lambda: clf.fit(X[:100], y),
        {
            p.name: lambda p=p: [p.weight_gradient(X[:10], 1.0 - 2 * y[:10]) for _ in range(STEPS)]
            for p in peers
        },
        divisor=STEPS,
        check=False,
    )
    yield "… compiling that step, which no ratio counts", "", Jax.name, duration(compiling), "", ""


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
    for method, target in (("hadamard", 40), ("echo", 300)):
        np.testing.assert_allclose(found[method], found["literal"], atol=1e-9)
        own, peer = times[method], times["literal"]
        work = f"One gradient on Aer by `{method}`, with a new engine"
        yield (
            work,
            duration(own),
            "256 literal circuits",
            duration(peer),
            ratio(peer / own),
            f"{target}×",
        )


def feature_maps(width):
    model = make_model("zz", width)
    X, peers = make_rows(model, 256), (Lightning(model), Jax(model))
    qnn = EstimatorQNN(
        circuit=model.circuit,
        observables=model.observables,
        input_params=model.inputs,
        weight_params=model.weight_parameters,
        input_gradients=True,
        default_precision=0.0,
    )
    for rows, target, others in (
        (
            X[:4],
            100,
            {"`EstimatorQNN.backward`": lambda: qnn.backward(X[:4], model.weights)[0][:, 0]},
        ),
        (X, 2, {peer.name: lambda peer=peer: peer.input_gradient(X) for peer in peers}),
    ):
        work = f"Input gradients of {len(rows)} rows, {width}-qubit ZZ model"
        yield from compare(
            work, target, lambda r=rows: qa.input_gradient(model, r).values[:, 0], others
        )


def rows():
    yield from exact_engine()
    yield from on_aer()
    yield from feature_maps(4)
    yield from feature_maps(8)


if __name__ == "__main__":
    table(("Work", "Ours", "Peer", "Theirs", "Ratio", "Target"), rows())
