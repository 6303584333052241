"""MNIST 0 against 1 under FakeBoston's noise, at 8 qubits and reps=10. About a minute.

The data come from QADV_DATA_DIR, or are downloaded. Times are processor time, on all threads.
"""

from time import process_time

import numpy as np
from qiskit.quantum_info import Kraus, SuperOp

import qadv_qiskit as qa
from benchmarks.circuits import make_model, make_rows
from benchmarks.measure import duration, quiet_jax, ratio, table

PEER_ROWS = 4


def timed(work):
    start = process_time()
    return work(), process_time() - start


def two_qubit_channels(circuit):
    """The circuit as few channels: each two-qubit gate, with the smaller steps around it."""
    blocks, latest = [], {}
    for step in circuit.data:
        qubits = [circuit.find_bit(qubit).index for qubit in step.qubits]
        kraus = step.name == "kraus"
        channel = SuperOp(Kraus(step.params) if kraus else step.operation)
        block = latest.get(qubits[0])
        if block and all(latest.get(qubit) is block for qubit in qubits):
            block[1] = block[1].compose(channel, [block[0].index(qubit) for qubit in qubits])
        else:
            blocks.append([qubits, channel])
            latest.update(dict.fromkeys(qubits, blocks[-1]))
    return [(qubits, Kraus(channel).data) for qubits, channel in blocks]


class Mixed:
    """PennyLane's default.mixed under jax.jit and jax.vmap, in double precision.

    It is given the circuit already fused into two-qubit channels, which makes it much quicker.
    """

    def __init__(self, model):
        quiet_jax()
        import jax
        import pennylane as qml

        channels, wires = two_qubit_channels(model.bound_circuit), range(model.num_qubits)
        wire_of = wires[::-1]  # wire 0 is the highest bit of an index

        @qml.qnode(qml.device("default.mixed", wires=wires), interface="jax")
        def circuit(density):
            qml.QubitDensityMatrix(density, wires)
            for qubits, operators in channels:
                qml.QubitChannel(operators, wires=[wire_of[qubit] for qubit in qubits[::-1]])
            return qml.expval(qml.Z(wire_of[0]))

        def output(row):
            amplitudes = model.reducer @ row
            density = jax.numpy.outer(amplitudes, amplitudes) / (amplitudes @ amplitudes)
            return circuit(density.astype(complex))

        self._gradient = jax.jit(jax.vmap(jax.grad(output)))

    def input_gradient(self, X):
        return np.asarray(self._gradient(X))


def mnist():
    X, y, X_test, y_test = qa.load_dataset("mnist", classes=(0, 1))
    model = qa.QuantumClassifier(num_qubits=8, reps=10, random_state=0).fit(X, y).model_
    noisy, placing = timed(lambda: model.with_noise("fake_boston"))
    proof, certifying = timed(lambda: qa.certify(noisy, X_test, y_test))
    threat, clean = qa.Fidelity(0.9), qa.certify(model, X_test, y_test)
    yield "`with_noise`, with reading the calibration", duration(placing), ""
    yield f"Certifying {len(X_test):,} images exactly", duration(certifying), ""
    yield "Both", duration(placing + certifying), "10 s"
    for name, found in (("with noise", proof), ("without", clean)):
        figures = f"{found.correct.mean():.2%}; {found.robust_accuracy(threat):.2%}"
        yield f"Clean; certified at fidelity 0.9, {name}", figures, ""
    sizes = [np.abs(one.expectations(X_test)).mean() for one in (noisy, model)]
    yield "Mean size of the output, with noise and without", "{:.3f}; {:.3f}".format(*sizes), ""

    fresh, placing = timed(lambda: model.with_noise("fake_boston"))
    ours, own = timed(lambda: qa.input_gradient(fresh, X_test).values[:, 0])
    peer, rows = Mixed(noisy), X_test[:PEER_ROWS]
    theirs, compiling = timed(lambda: peer.input_gradient(rows))
    # Qiskit's Kraus operators, which the peer is given, drop weights under 1e-8.
    np.testing.assert_allclose(theirs, ours[:PEER_ROWS], atol=1e-6)
    best = min(timed(lambda: peer.input_gradient(rows))[1] for _ in range(3))
    scaled = best * len(X_test) / PEER_ROWS
    yield "Their input gradients, with compiling the simulator", duration(own), ""
    yield f"… in `default.mixed`, scaled from {PEER_ROWS} rows", duration(scaled), ""
    yield "… compiling that, which no ratio counts", duration(compiling), ""
    yield "Ratio", ratio(scaled / own), "100×"
    yield "Ratio, counting `with_noise` against us", ratio(scaled / (own + placing)), ""


def widths():
    for family, width in (("su2", 8), ("su2", 10), ("su2", 12), ("zz", 4), ("zz", 8)):
        model = make_model(family, width).with_noise(qa.gate_noise(0.005))
        X, engine = make_rows(model, 32), qa.load_engine("exact")
        _, inputs = timed(lambda model=model, X=X: qa.input_gradient(model, X))
        batch = model.encode(X[:1])
        _, weights = timed(lambda m=model, b=batch, e=engine: e.weight_jacobian(m, b))
        yield family, width, duration(inputs), duration(weights)


if __name__ == "__main__":
    table(("Work", "Measured", "Target"), mnist())
    table(("Circuit", "Qubits", "Input gradients of 32 rows", "Weight gradient of one"), widths())
