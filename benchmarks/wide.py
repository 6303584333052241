"""Every feature, small and large, on circuits that nothing was tuned to. About 30 minutes.

Each cell is our time and, where there is a peer, how many times faster than the fastest one that
is. Past PEER_ROWS, a peer's time is scaled from that many rows. Its compiling is not counted.
The arguments, if any, choose among the tables: peers, alone, circuits.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import qadv_qiskit as qa
from benchmarks.circuits import make_model, make_rows
from benchmarks.measure import duration, once, race, ratio, table
from benchmarks.peers import Jax, Qulacs

SIZES = {4: (10, 1000, 70_000), 8: (10, 1000, 70_000), 12: (10, 1000), 14: (10, 1000)}
FAMILIES = ("full", "qcnn", "re-uploading")
PEER_ROWS = {4: 1000, 8: 1000, 12: 50, 14: 10}
FIT_STEPS, PGD_STEPS, BATCH = 50, 5, 32


def fit(model, X, y):
    if model.inputs is None:
        options = {"steps": FIT_STEPS, "batch_size": BATCH, "random_state": 0}
        return qa.QuantumClassifier(ansatz=model.circuit, **options).fit(X, y)
    # A model that interleaves data and weights is trained through `harden`'s plainest method.
    return qa.harden(
        model, X[: 10 * BATCH], y[: 10 * BATCH], qa.Linf(0), method="paper", steps=FIT_STEPS
    )


def raced(model, peers, count):
    """The jobs that a peer can do. For attacks a peer is charged only its gradients and verdict."""
    X = make_rows(model, count)
    y, few, threat = model.predict(X), X[: PEER_ROWS[model.num_qubits]], qa.Linf(1e-4)
    size = min(count, BATCH if model.inputs is None else 10)
    theirs = {
        (peer.name, name): work
        for peer in peers
        for name, work in {
            "outputs": lambda p=peer: p.outputs(few),
            "gradient": lambda p=peer: p.input_gradient(few),
            "step": lambda p=peer: p.weight_gradient(X[:size], np.ones(size)),
        }.items()
    }
    answers = {key: work() for key, work in theirs.items()}  # which also compiles them
    for peer in peers:
        ours = qa.input_gradient(model, few).values[:, 0]
        np.testing.assert_allclose(answers[peer.name, "gradient"], ours, atol=1e-8)
    times = race(theirs, seconds=0.1)
    scale = count / len(few)
    outputs, gradient, step = (
        min(times[p.name, name] for p in peers) for name in ("outputs", "gradient", "step")
    )
    jobs = {
        "fit": (lambda: fit(model, X, np.arange(count) % 2), FIT_STEPS * step),
        "predict": (lambda: model.predict(X), scale * outputs),
        "gradient": (lambda: qa.input_gradient(model, X), scale * gradient),
        "step": (
            lambda: qa.attack(model, X, y, threat, method="step"),
            scale * (gradient + 2 * outputs),
        ),
        "pgd": (
            lambda: qa.attack(model, X, y, threat, steps=PGD_STEPS, restarts=1),
            scale * (PGD_STEPS * gradient + 3 * outputs),
        ),
    }
    for work, rival in jobs.values():
        own = race({"ours": work}, seconds=0.1)["ours"]
        cell = f"{duration(own)}, {ratio(rival / own)}"
        yield cell if rival >= 2 * own else f"**{cell}**"


def against_peers():
    for width, counts in SIZES.items():
        for family in FAMILIES:
            model = make_model(family, width)
            peers = [Qulacs(model), Jax(model)]
            for count in counts:
                yield family, width, f"{count:,}", *raced(model, peers, count)


def alone(folder):
    """The jobs that no peer does, once each."""
    warm = make_model("qcnn", 2)
    qa.audit(warm, [[1, 0]], [0]).save(folder / "a.html")  # imports matplotlib
    for width, counts in SIZES.items():
        for family in ("qcnn", "re-uploading"):
            for count in counts:
                model = make_model(family, width)
                X, brief = make_rows(model, count), {"steps": PGD_STEPS, "restarts": 1}
                data, amplitudes = (model, X, model.predict(X)), model.inputs is None
                threat = qa.Fidelity(0.99) if amplitudes else qa.L2(0.05)
                slow = not amplitudes and count * 2**width > 5e6  # up to 180 gradients a row
                jobs = (
                    amplitudes and (lambda d=data, t=threat: qa.attack(*d, t, method="optimal")),
                    lambda d=data, t=threat, b=brief: qa.attack(*d, t, k=3, **b),
                    lambda d=data, t=threat, b=brief: qa.attack(*d, t, method="universal", **b),
                    lambda d=data: qa.certify(*d).radius("L2"),
                    lambda d=data, t=threat: qa.harden(*d, t, steps=8, seed=0),
                    not slow and (lambda d=data, t=threat: qa.audit(*d, t).save(folder / "a.html")),
                    lambda m=model: qa.save(m, folder / "m") or qa.load(folder / "m"),
                )
                yield family, width, f"{count:,}", *(duration(once(j)) if j else "–" for j in jobs)


def on_circuits():
    """One row's gradient on Aer, exact values, transpiling included."""
    qa.input_gradient(make_model("full", 2), [[1, 0]], "aer")
    for width in SIZES:
        cells = []
        for family, method in (
            ("full", "echo"),
            ("full", "hadamard"),
            ("full", "finite-difference"),
            ("re-uploading", "parameter-shift"),
        ):
            model, engine = make_model(family, width), qa.load_engine("aer", gradient=method)
            if width > 8 and method in ("hadamard", "finite-difference"):
                cells.append("–")
            else:
                cells.append(
                    duration(
                        once(lambda m=model, e=engine: qa.input_gradient(m, make_rows(m, 1), e))
                    )
                )
        yield width, *cells


if __name__ == "__main__":
    parts, lead = sys.argv[1:] or ["peers", "alone", "circuits"], ("Circuit", "Qubits", "Rows")
    if "peers" in parts:
        table((*lead, "fit", "predict", "gradient", "step", "pgd"), against_peers())
    if "alone" in parts:
        with TemporaryDirectory() as scratch:
            heads = ("optimal", "sparse", "universal", "certify", "harden", "audit", "save, load")
            table((*lead, *heads), alone(Path(scratch)))
    if "circuits" in parts:
        table(("Qubits", "echo", "hadamard", "finite-difference", "parameter-shift"), on_circuits())
