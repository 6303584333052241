"""Gradient quality and attack success against shots, on MNIST. About 20 minutes.

The table comes from real runs of the engines. The figure needs thousands of noisy simulations, so
each circuit is simulated once, at infinite shots, and shots are then drawn from its exact
distribution. Where that would still take hours (the one-circuit-a-component methods at 8 qubits on
a fake device), four components a row are simulated, and the rest are the same circuits' noise-free
values, scaled by the damping that those show. Those curves are dotted.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import qadv_qiskit as qa
from benchmarks.measure import ratio, table
from qadv_qiskit.circuits.pubs import Measured
from qadv_qiskit.figures.style import BLUE, GREEN, ORANGE, as_png, tidy
from qadv_qiskit.numerics.walsh import walsh

THREAT = qa.Fidelity(0.9)
METHODS = {"finite-difference": GREEN, "hadamard": ORANGE, "echo": BLUE}
ENGINES = {"aer": "no noise", "fake_boston": "FakeBoston", "fake_fez": "FakeFez"}
TOTALS = 2 ** np.arange(8, 25, 2)
FIGURE_ROWS, TABLE_ROWS, DRAWS = 6, 24, 40


def cosine(a, b):
    lengths = np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1)
    return (a * b).sum(axis=-1) / np.maximum(lengths, 1e-300)


def fallen(clf, X, y, count):
    """The first test rows that are right, and that one step along the exact gradient fells."""
    chosen = (clf.predict(X) == y) & qa.attack(clf, X, y, THREAT, method="step").success
    return X[chosen][:count], y[chosen][:count]


def wins(clf, X, y, slopes):
    move = THREAT.ascent(X, slopes * (2 * y - 1)[:, None], 1.0, clf.model_.encoding)
    return np.mean(clf.predict(X + move) != y)


def headline(clf, X_test, y_test):
    X, exact = X_test[:TABLE_ROWS], qa.input_gradient(clf, X_test[:TABLE_ROWS]).values
    cost = {}
    for method, count in (("hadamard", 4), ("echo", TABLE_ROWS)):
        found = qa.input_gradient(
            clf, X[:count], qa.load_engine("aer", gradient=method, shots=1024, seed=0)
        )
        errors = ((found.values - exact[:count]) ** 2).sum(axis=(1, 2)) * (X[:count] ** 2).sum(
            axis=1
        )
        cost[method] = errors.mean() * found.usage.shots / count
    yield (
        "Shots for equal squared error, no noise",
        f"{ratio(cost['hadamard'] / cost['echo'])} fewer",
        "200×",
    )
    for loading in ("exact", "auto"):
        engine = qa.load_engine("fake_boston", shots=32_768, loading=loading, seed=0)
        found = qa.input_gradient(clf, X, engine)
        where = f'FakeBoston, `loading="{loading}"`'
        yield f"Two-qubit gates, {where}", found.usage.two_qubit_gates, "900" * (loading == "exact")
        yield f"Signal left, {where}", f"{found.usage.signal:.0%}", ""
        yield (
            f"Mean cosine at 32,768 shots, {where}",
            f"{cosine(found.values, exact).mean():.3f}",
            "0.90",
        )
    yield "… its mean loading fidelity", f"{found.loading_fidelity.mean():.3f}", ""
    rows = fallen(clf, X_test, y_test, 2 * TABLE_ROWS)
    won = qa.attack(clf, *rows, THREAT, method="step", engine=engine, judge_engine=None).success
    yield (
        "The exact step's successes kept with those gradients",
        f"{won.sum()} of {len(won)}, {won.mean():.0%}",
        "80%",
    )


def limit_values(name, method, model, X, shots):
    """The engine's plan at this many shots, each circuit's values at infinite shots, and whether
    those were scaled from a few."""
    engine, batch = qa.load_engine(name, gradient=method, shots=shots), model.encode(X)
    request = engine._request(model, batch, "jacobian", None)
    plan, limit = engine._plan(request, "jacobian"), qa.load_engine(name, shots=None).executor
    [pub] = plan.pubs
    if name == "aer" or method == "echo" or model.num_qubits < 8:
        return plan, limit.run([pub], None)[0][0].values, False
    ideal = qa.load_engine("aer").executor.run([pub], None)[0][0].values
    strongest = np.argsort(-np.abs(ideal.reshape(len(X), -1)), axis=1)[:, :4]
    some = (strongest + len(ideal) // len(X) * np.arange(len(X))[:, None]).ravel()
    noisy = limit.run(
        [replace(pub, count=len(some), values=lambda rows: pub.values(some[rows]))], None
    )
    return plan, ideal * (noisy[0][0].values * ideal[some]).sum() / (ideal[some] ** 2).sum(), True


def draw_shots(values, shots, random):
    if values.shape[1] == 1:
        return 2 * random.binomial(shots, (1 + values.clip(-1, 1)) / 2) / shots - 1
    size = (values.shape[1] + 1) // 2  # echo: X ⊗ Z^s, then I ⊗ Z^s without the identity
    spectrum = np.hstack([np.ones((len(values), 1)), values[:, size:], values[:, :size]])
    chances = walsh(spectrum).clip(0)
    seen = walsh(random.multinomial(shots, chances / chances.sum(axis=1, keepdims=True)) / shots)
    return np.hstack([seen[:, size:], seen[:, 1:size]])


def curve(name, method, clf, X, y):
    """Total shots an input, mean cosine and attack success. The circuits are those that the engine
    picks at 32,768 shots in all."""
    exact, random = qa.input_gradient(clf, X).values[:, 0], np.random.default_rng(0)
    circuits = qa.estimate_cost(clf, X[:1], qa.load_engine("aer", gradient=method)).circuits
    plan, values, scaled = limit_values(name, method, clf.model_, X, 32_768 // circuits)
    points = []
    for total in TOTALS[circuits <= TOTALS]:
        drawn = (draw_shots(values, total // circuits, random) for _ in range(DRAWS))
        slopes = [plan.finish([Measured(d, np.ones_like(d))]).slopes[:, 0] for d in drawn]
        points.append(
            (
                total,
                cosine(np.array(slopes), exact).mean(),
                np.mean([wins(clf, X, y, s) for s in slopes]),
            )
        )
    return np.array(points).T, scaled


def figure(models):
    canvas = Figure(figsize=(12, 11), layout="constrained")
    for band, title, which in zip(
        canvas.subfigures(2),
        (
            "Cosine to the exact gradient",
            "One step at fidelity 0.9: share of the exact gradient's successes",
        ),
        (1, 2),
        strict=True,
    ):
        band.suptitle(title, fontsize=14)
        grid = band.subplots(len(models), len(ENGINES), sharex=True, sharey=True)
        for line, (width, curves) in zip(grid, models.items(), strict=True):
            for axes, (name, label) in zip(line, ENGINES.items(), strict=True):
                for method, colour in METHODS.items():
                    points, scaled = curves[name, method]
                    axes.semilogx(
                        points[0],
                        points[which],
                        ":" if scaled else "-",
                        color=colour,
                        marker=".",
                        label=method,
                    )
                axes.set_title(f"{width} qubits, {label}", fontsize=10)
                tidy(
                    axes, "Shots for one input" if axes in grid[-1] else "", "", percent=which == 2
                )
    canvas.legend(
        *canvas.axes[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=3,
        frameon=False,
    )
    return canvas


def main(path):
    X, y, X_test, y_test = qa.load_dataset("mnist", classes=(0, 1))
    fitted = {n: qa.QuantumClassifier(n, reps=10, random_state=0).fit(X, y) for n in (4, 6, 8)}
    table(("Measure", "Result", "Target"), headline(fitted[8], X_test, y_test))
    models = {}
    for width, clf in fitted.items():
        rows = fallen(clf, X_test, y_test, FIGURE_ROWS)
        models[width] = {(e, m): curve(e, m, clf, *rows) for e in ENGINES for m in METHODS}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(as_png(figure(models), dpi=90))


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "docs/figures/shots.png"))
