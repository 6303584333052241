"""Whole jobs beside the fastest peer, on circuits that nothing was tuned to. About 3 minutes.

Each of our calls starts from the weights, with no matrix A yet. A peer keeps its compiled circuits,
and gets the best of its methods. Row by row, its time is scaled from PEER_ROWS rows.
Try QULACS_NUM_THREADS=1 too: at 14 qubits on two cores, most of its jobs are quicker so.
"""

from functools import partial

import numpy as np

import qadv_qiskit as qa
from benchmarks.circuits import make_model, make_rows
from benchmarks.measure import duration, once, race, ratio, table
from benchmarks.peers import PEERS, Qulacs, RowByRow, TensorCircuit

# Past 8 qubits PennyLane is far behind Qulacs, and takes long to compile.
# The QCNN has no layer that repeats, so JAX would compile its every gate, for minutes.
CASES = (
    ("full", 4, (10, 70_000), PEERS),
    ("re-uploading", 4, (10, 70_000), PEERS),
    ("full", 8, (70_000,), PEERS),
    ("re-uploading", 8, (20_000,), PEERS),
    ("full", 12, (1000,), (Qulacs, TensorCircuit)),
    ("re-uploading", 12, (1000,), (Qulacs, TensorCircuit)),
    ("qcnn", 14, (200,), (Qulacs,)),
)
PEER_ROWS = {4: 1000, 8: 200, 12: 16, 14: 8}
FIT_STEPS, BATCH, PGD_STEPS, EPS = 50, 32, 5, 1e-4  # so small a budget that no row stops early
JOBS = ("predict", "gradient", "step", "pgd", "fit")


def our_jobs(model, X):
    y, threat = model.predict(X), qa.Linf(EPS)
    fresh = partial(model.with_weights, model.weights)
    jobs = {
        "predict": lambda: fresh().predict(X),
        "gradient": lambda: qa.input_gradient(fresh(), X),
        "step": lambda: qa.attack(fresh(), X, y, threat, method="step"),
        "pgd": lambda: qa.attack(fresh(), X, y, threat, steps=PGD_STEPS, restarts=1),
    }
    if model.inputs is None:
        options = {"steps": FIT_STEPS, "batch_size": BATCH, "random_state": 0}
        clf, some = qa.QuantumClassifier(ansatz=model.circuit, **options), make_rows(model, 200)
        jobs["fit"] = lambda: clf.fit(some, np.arange(200) % 2)
    return jobs


def their_jobs(way, X):
    signs = np.ones(len(X))
    return {
        "predict": partial(way.outputs, X),
        "gradient": partial(way.gradient, X),
        "step": partial(way.attack, X, signs, EPS, 1),
        "pgd": partial(way.attack, X, signs, EPS, PGD_STEPS),
    }


def their_times(model, peer, X):
    """The peer's least seconds for each job, and those of its first gradients, with compiling."""
    few = X[: PEER_ROWS[model.num_qubits]]
    first_call = once(partial(peer.gradient, few))
    ways = [(RowByRow(peer), few)]
    # Past 8 qubits these jobs have fewer rows than A has columns, or nearly so.
    if model.inputs is None and model.num_qubits <= 8:
        ways += [(way(peer), X) for way in peer.finishers]
    least = dict.fromkeys(JOBS, np.inf)
    for way, rows in ways:
        expected = qa.input_gradient(model, rows[:5]).values[:, 0]
        np.testing.assert_allclose(way.gradient(rows)[:5], expected, atol=1e-8)
        way.outputs(rows)  # which compiles it
        for job, seconds in race(their_jobs(way, rows), seconds=0.03, rounds=1).items():
            least[job] = min(least[job], seconds * len(X) / len(rows))
    if model.inputs is None:
        step = partial(peer.weight_gradient, make_rows(model, BATCH), np.ones(BATCH))
        step()
        least["fit"] = FIT_STEPS * race({"": step}, seconds=0.1)[""]
    return least, first_call


def cell(own, theirs):
    """Our time, how many times faster that is, and the fastest peer's initial. Bold is under 2×."""
    name = min(theirs, key=theirs.get)
    text = f"{duration(own)}, {ratio(theirs[name] / own)} {name[0]}"
    return text if theirs[name] >= 2 * own else f"**{text}**"


def rows():
    for family, width, counts, kinds in CASES:
        model = make_model(family, width)
        peers = [kind(model) for kind in kinds]
        for count in counts:
            X = make_rows(model, count)
            found = {peer.name: their_times(model, peer, X) for peer in peers}
            own = race(our_jobs(model, X), seconds=0.03, rounds=1)
            cells = [
                cell(own[job], {name: times[job] for name, (times, _) in found.items()})
                if job in own
                else "–"
                for job in JOBS
            ]
            compiling = [f"{duration(first)} {name[0]}" for name, (_, first) in found.items()]
            yield family, width, f"{count:,}", *cells, ", ".join(compiling[1:])


if __name__ == "__main__":
    table(("Circuit", "Qubits", "Rows", *JOBS, "JAX's first gradient"), rows())
