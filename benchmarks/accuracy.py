"""Clean and certified accuracy on MNIST and Fashion-MNIST. About 9 minutes.

The data come from QADV_DATA_DIR, or are downloaded. Defaults were chosen on rows held out of the
training sets; the test sets are used only here.
"""

from collections import defaultdict
from time import perf_counter

import numpy as np

import qadv_qiskit as qa
from benchmarks.measure import duration, table

SEEDS = range(5)
LEVELS = (0.9, 0.8)


def timed(make, *arguments, **options):
    start = perf_counter()
    return make(*arguments, **options), perf_counter() - start


def figures(clf, X, y, levels):
    proof = qa.certify(clf, X, y)
    return [proof.correct.mean(), *(proof.robust_accuracy(qa.Fidelity(f)) for f in levels)]


def zero_against_one():
    X, y, *test = qa.load_dataset("mnist", classes=(0, 1))
    records = defaultdict(list)
    for seed in SEEDS:
        models = {}
        for start, scale in (("small start", 0.1), ("random start", np.pi)):
            paper = qa.QuantumClassifier.paper(num_qubits=8, init_scale=scale, random_state=seed)
            models[f"Paper's recipe, {start}"] = timed(paper.fit, X, y)
            models[f"… then the paper's defence, {start}"] = timed(
                qa.harden, paper, X, y, qa.Fidelity(0.9), method="paper"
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
            records[name].append([*figures(clf, *test, LEVELS), clf.score(old, test[1]), seconds])
    for name, values in records.items():
        *shares, seconds = np.median(values, axis=0)
        low, high = np.min(values, axis=0), np.max(values, axis=0)
        cells = [
            f"{s:.1%} ({100 * a:.1f}–{100 * b:.1f})"
            for s, a, b in zip(shares, low, high, strict=False)
        ]
        yield name, *cells, duration(seconds)


def others():
    for data, classes, reps, name in (
        ("mnist", range(4), 10, "MNIST 0–3"),
        ("mnist", range(10), 40, "MNIST, all ten"),
        ("fashion-mnist", (0, 1), 10, "Fashion-MNIST, T-shirt against trouser"),
    ):
        X, y, *test = qa.load_dataset(data, classes=classes)
        models = {name: timed(qa.QuantumClassifier(8, reps, random_state=0).fit, X, y)}
        if len(classes) < 10:
            models["… hardened for 0.95"] = timed(
                qa.harden, models[name][0], X, y, qa.Fidelity(0.95)
            )
        for label, (clf, seconds) in models.items():
            shares = figures(clf, *test, (0.99, 0.95, 0.9))
            yield label, reps, *(f"{share:.1%}" for share in shares), duration(seconds)


if __name__ == "__main__":
    heads = ("Training", "Clean", "Certified at 0.9", "At 0.8", "On old examples", "Time")
    table(heads, zero_against_one())
    table(("Data", "reps", "Clean", "Certified at 0.99", "At 0.95", "At 0.9", "Time"), others())
