"""Clean and certified accuracy after `fit` and `harden`, with their defaults.

    python -m benchmarks.accuracy [SECTION ...]

All sections take about 15 minutes of one core. The data come from QADV_DATA_DIR, or are
downloaded; "angles" needs the models in its folder angle/. Defaults were chosen on rows held out of
the training sets, and the test sets are used only here.
"""

import argparse
import os
from collections import defaultdict
from pathlib import Path
from time import process_time

import numpy as np
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import qadv_qiskit as qa
from benchmarks.measure import duration, table

SEEDS = range(3)
FIDELITIES = qa.Fidelity(0.9), qa.Fidelity(0.8)


def timed(make, *arguments, **options):
    start = process_time()
    return make(*arguments, **options), process_time() - start


def figures(clf, X, y, threats):
    proof = qa.certify(clf, X, y, progress=False)
    return [proof.correct.mean(), *map(proof.robust_accuracy, threats)]


def percent(values):
    return [f"{value:.1%}" for value in values]


def over_seeds(records):
    """For each name, the median and the range of its figures, and the median of its times."""
    for name, values in records.items():
        columns = np.transpose(values)
        cells = [
            f"{np.median(column):.1%} ({100 * column.min():.1f}–{100 * column.max():.1f})"
            for column in columns[:-1]
        ]
        yield name, *cells, duration(np.median(columns[-1]))


def prediction_cost(model, row):
    """The circuits and two-qubit gates of one prediction, placed and routed on a Heron device."""
    usage = qa.load_engine("fake_boston").price(model, model.encode([row]), "outputs")
    return usage.circuits, usage.two_qubit_gates


def paper():
    """MNIST 0 against 1, read from one Z: the paper's recipe and defence, and the defaults."""
    X, y, *test = qa.load_dataset("mnist", classes=(0, 1))
    records = defaultdict(list)
    for seed in SEEDS:
        models = {}
        for start, scale in (("small start", 0.1), ("random start", np.pi)):
            recipe = qa.QuantumClassifier.paper(num_qubits=8, init_scale=scale, random_state=seed)
            models[f"Paper's recipe, {start}"] = timed(recipe.fit, X, y)
            models[f"… then the paper's defence, {start}"] = timed(
                qa.harden, recipe, X, y, qa.Fidelity(0.9), method="paper"
            )
        default = qa.QuantumClassifier(num_qubits=8, reps=10, random_state=seed)
        models["Defaults"] = timed(default.fit, X, y)
        for method, level in (("adversarial", 0.9), ("margin", 0.9), ("auto", 0.9), ("auto", 0.8)):
            models[f'… hardened for {level}, `method="{method}"`'] = timed(
                qa.harden, default, X, y, qa.Fidelity(level), method=method
            )
        for name, (clf, seconds) in models.items():
            if name.startswith(("Paper", "Defaults")):
                old = qa.attack(clf, *test, qa.Fidelity(0.8), method="step").examples
            found = figures(clf, *test, FIDELITIES)
            records[name].append([*found, clf.score(old, test[1]), seconds])
    heads = "Training", "Clean", "Certified at 0.9", "At 0.8", "On old examples", "CPU time"
    table(heads, over_seeds(records))


def two_class_table():
    """MNIST 0 against 1, on the same circuit and 256 components, read from a table."""
    X, y, *test = qa.load_dataset("mnist", classes=(0, 1))
    records = defaultdict(list)
    for seed in SEEDS:
        clf = qa.QuantumClassifier(8, reps=10, readout="table", random_state=seed)
        models = {'`readout="table"`': timed(clf.fit, X, y)}
        for threat in FIDELITIES:
            models[f"… hardened for {threat.f}"] = timed(qa.harden, clf, X, y, threat)
        for name, (one, seconds) in models.items():
            records[name].append([*figures(one, *test, FIDELITIES), seconds])
    table(("Training", "Clean", "Certified at 0.9", "At 0.8", "CPU time"), over_seeds(records))


def pixels():
    """MNIST 0 against 1, under Linf 0.2 on valid pixels."""
    X, y, *test = qa.load_dataset("mnist", classes=(0, 1))
    threat = qa.Linf(0.2, bounds=(0, 1))

    def rows():
        for name, readout in (("One Z", None), ("Table", "table")):
            clf = qa.QuantumClassifier(8, reps=10, readout=readout, random_state=0)
            models = {name: timed(clf.fit, X, y)}
            models["… hardened"] = timed(qa.harden, clf, X, y, threat)
            for label, (one, seconds) in models.items():
                proof = qa.certify(one, *test, progress=False)
                found = proof.correct, proof.robust(threat), proof.undecided(threat)
                cost = prediction_cost(one.model_, X[0])
                yield label, *percent(np.mean(found, axis=1)), *cost, duration(seconds)

    heads = "Readout", "Clean", "Proved", "Undecided", "Circuits", "Two-qubit gates", "CPU time"
    table(heads, rows())


def ten_classes(num_qubits, readouts):
    X, y, X_test, y_test = qa.load_dataset("mnist")
    threat, sample = qa.L2(1.58), X_test[:100]

    def agreement(model, shots):
        measured = model.predict(sample, qa.load_engine("aer", shots=shots, seed=0))
        return np.mean(measured == model.predict(sample))

    def rows():
        for readout in readouts:
            clf = qa.QuantumClassifier(num_qubits, reps=10, readout=readout, random_state=0)
            models = {f"`readout={readout!r}`": timed(clf.fit, X, y)}
            if readout is None:
                models["… hardened"] = timed(qa.harden, clf, X, y, threat)
            for name, (one, seconds) in models.items():
                model, found = one.model_, figures(one, X_test, y_test, [threat])
                shares = percent([*found, agreement(model, 4096)])
                cost = prediction_cost(model, X[0])
                yield name, len(model.reducer), *shares, *cost, duration(seconds)

    heads = f"{num_qubits} qubits", "Components", "Clean", "Certified at L2 1.58"
    costs = "Same label from 4,096 shots", "Circuits", "Two-qubit gates", "CPU time"
    table((*heads, *costs), rows())


def angles():
    """Two models of MNIST 3 against 5 whose data are 8 gate angles, on their 200 test rows."""
    folder = Path(os.environ.get("QADV_DATA_DIR", "")) / "angle"
    if not folder.is_dir():
        print("\nSkipped: QADV_DATA_DIR does not name a folder that holds angle/.")
        return
    X, y, _, _ = qa.load_dataset("mnist", classes=(3, 5))
    X, threat = make_pipeline(PCA(8, random_state=0), MinMaxScaler()).fit_transform(X), qa.Linf(0.1)

    def rows():
        for name in ("ry8", "upload8"):
            model, test = qa.load(folder / f"{name}.qadv"), np.load(folder / f"{name}.npz")
            hard, seconds = timed(qa.harden, model, X, y, threat, seed=0)
            for label, one, time in ((name, model, ""), ("… hardened", hard, duration(seconds))):
                proof = qa.certify(one, test["X"], test["y"], progress=False)
                found = proof.correct, proof.robust(threat), proof.undecided(threat)
                yield label, *percent(np.mean(found, axis=1)), time

    table(("Model", "Clean", "Proved at Linf 0.1", "Undecided", "CPU time"), rows())


def others():
    """Other data, on 8 qubits with `reps=10`. Fidelity is that of the encoded components."""
    threats = [qa.Fidelity(f) for f in (0.99, 0.95, 0.9)]

    def rows():
        for data, classes, name in (
            ("mnist", range(4), "MNIST 0–3"),
            ("fashion-mnist", (0, 1), "Fashion-MNIST, T-shirt against trouser"),
        ):
            X, y, *test = qa.load_dataset(data, classes=classes)
            clf = qa.QuantumClassifier(8, reps=10, random_state=0)
            models = {name: timed(clf.fit, X, y)}
            models["… hardened for 0.95"] = timed(qa.harden, clf, X, y, qa.Fidelity(0.95))
            for label, (one, seconds) in models.items():
                found = percent(figures(one, *test, threats))
                yield label, len(one.model_.reducer), *found, duration(seconds)

    heads = "Data", "Components", "Clean", "Certified at 0.99", "At 0.95", "At 0.9", "CPU time"
    table(heads, rows())


SECTIONS = {
    "paper": paper,
    "table": two_class_table,
    "pixels": pixels,
    "ten-classes": lambda: ten_classes(8, ("outcomes", None)),
    "ten-qubits": lambda: ten_classes(10, (None,)),
    "angles": angles,
    "others": others,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
    chosen = parser.parse_args().sections or SECTIONS
    if unknown := set(chosen) - set(SECTIONS):
        parser.error(f"unknown section {', '.join(sorted(unknown))}")
    for section in chosen:
        SECTIONS[section]()
