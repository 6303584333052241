"""What measuring the model once gives on a fake device, for MNIST 0 against 1 at 8 qubits.

    python -m benchmarks.shots [--device fake_fez] [--no-pca] [--images 200]

A run takes about ten minutes on one core, most of it in density-matrix simulations. The engine
simulates each circuit once, so the repeats, which draw new shots, add little.
"""

import argparse
from unittest.mock import patch

import numpy as np
from scipy.ndimage import zoom

import qadv_qiskit as qa
from benchmarks.measure import ratio, table
from qadv_qiskit.reports.evidence import Evidence

THREAT = qa.Fidelity(0.9)
TOTALS = (65_536, 131_072, 262_144, 500_000)
OPEN_PLAN_SECONDS = 600
REPEATS, SINGLE_ROWS = 10, 16
NEARLY_EXACT_SHOTS = 9_000_000


def mean_cosine(found, exact):
    lengths = np.linalg.norm(found, axis=-1) * np.linalg.norm(exact, axis=-1)
    return np.mean(np.vecdot(found, exact) / lengths)


def spread(values, form):
    """The mean of some repeats, and their standard deviation."""
    return f"{np.mean(values):{form}} ± {np.std(values, ddof=1):{form}}"


def measured_gradients(clf, X, engine):
    exact = qa.input_gradient(clf, X).values
    for total in TOTALS:
        models = [qa.measure_model(clf, X, engine, shots=total) for _ in range(REPEATS)]
        cosines = [mean_cosine(qa.input_gradient(model, X).values, exact) for model in models]
        yield f"Mean cosine on {len(X):,} images, {total:,} shots in all", spread(cosines, ".3f")
    usage = models[0].usage
    yield "Two-qubit gates, and signal left", f"{usage.two_qubit_gates}, {usage.signal:.0%}"


def kept_successes(clf, X, y, engine):
    won = qa.attack(clf, X, y, THREAT, method="pgd", seed=0).success & (clf.predict(X) == y)
    kept = []
    for _ in range(REPEATS):
        measured = qa.measure_model(clf, X, engine, shots=TOTALS[-1])
        found = qa.attack(measured, X[won], y[won], THREAT, method="pgd", judge=clf, seed=0)
        kept.append(found.success.mean())
    yield f"Of the exact PGD's {won.sum()} successes, kept from 500,000 shots", spread(kept, ".1%")


def single_rows(clf, X, engine):
    rows, engine = X[:SINGLE_ROWS], engine.with_shots(8192)
    exact = qa.input_gradient(clf, rows).values
    cosines = []
    for _ in range(REPEATS):
        found = np.concatenate([qa.input_gradient(clf, [row], engine).values for row in rows])
        cosines.append(mean_cosine(found, exact))
    yield f"Cosine for one row from 8,192 shots, first {len(rows)} images", spread(cosines, ".3f")


def papers_test(clf, X):
    exact, costs = qa.input_gradient(clf, X[:2]).values, {}
    for method in ("hadamard", "echo"):
        engine = qa.load_engine("aer", gradient=method, shots=1024, seed=0)
        found = qa.input_gradient(clf, X[:2], engine)
        costs[method] = ((found.values - exact) ** 2).sum() * found.usage.shots
    fewer = ratio(costs["hadamard"] / costs["echo"])
    yield "Echo against the paper's test: shots for equal error, no noise", f"{fewer} fewer"


def audit(clf, X, y, engine, images):
    price = qa.audit(clf, X, y, THREAT, method="pgd", engine=engine, dry_run=True)
    yield f"Price of the default PGD audit of {len(X):,} images", f"{price.qpu_seconds:.0f} s"
    if not images:
        return
    seconds = OPEN_PLAN_SECONDS * images / len(X)
    X, y = X[:images], y[:images]
    with patch.object(Evidence, "record", autospec=True, side_effect=Evidence.record) as record:
        report = qa.audit(clf, X, y, THREAT, method="pgd", engine=engine, qpu_seconds=seconds)
    limit = engine.with_shots(NEARLY_EXACT_SHOTS)
    right = clf.model_.predict(X, limit) == y
    for call in record.call_args_list:
        _, numbers, examples, _ = call.args
        right[numbers] &= clf.model_.predict(examples, limit) == y[numbers]
    used = report.data["usage"]["qpu_seconds"]
    yield f"That audit on the first {images}: budget, and used", f"{seconds:.1f} s, {used:.1f} s"
    yield "… its 95% interval", "{:.1%} to {:.1%}".format(*report.robust_interval)
    yield "… the exact figure for the circuits that ran", f"{right.mean():.1%}"
    yield "… left undecided", f"{report.data['attack']['undecided'] / images:.1%}"


def resized(X):
    """28 × 28 images at 16 × 16, which fill 8 qubits with no PCA."""
    return zoom(X.reshape(-1, 28, 28), (1, 16 / 28, 16 / 28), order=1).reshape(len(X), -1)


def figures(engine, pca, images, only_audit):
    X, y, X_test, y_test = qa.load_dataset("mnist", classes=(0, 1))
    if not pca:
        X, X_test = resized(X), resized(X_test)
    clf = qa.QuantumClassifier(8, reps=10, random_state=0).fit(X, y)
    if not only_audit:
        yield from measured_gradients(clf, X_test, engine)
        yield from kept_successes(clf, X_test, y_test, engine)
        yield from single_rows(clf, X_test, engine)
        yield from papers_test(clf, X_test)
    yield from audit(clf, X_test, y_test, engine, images)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="fake_boston")
    parser.add_argument("--no-pca", action="store_true", help="use 16 × 16 pixels as amplitudes")
    parser.add_argument("--images", type=int, default=200, help="for the audit; 0 only prices it")
    parser.add_argument("--only-audit", action="store_true")
    given = parser.parse_args()
    device = qa.load_engine(given.device, seed=0, progress=False)
    table(
        ("Measure", given.device), figures(device, not given.no_pca, given.images, given.only_audit)
    )
