"""How near the proof comes to the attack, for amplitude-encoded MNIST with valid pixels.

Each figure is for the whole test set and the default classifier. About a minute. The data come from
QADV_DATA_DIR, or are downloaded. The certifiers' settings were chosen on training images.
"""

from time import perf_counter, process_time

import qadv_qiskit as qa
from benchmarks.measure import duration, table

PIXELS = (0, 1)
LINF = [qa.Linf(eps, bounds=PIXELS) for eps in (0.05, 0.1, 0.15, 0.2, 0.25, 0.3)]
CASES = {
    (0, 1): [*LINF, qa.L2(3.0, bounds=PIXELS), qa.Fidelity(0.9, bounds=PIXELS)],
    (3, 5): [*LINF, qa.L2(1.5, bounds=PIXELS), qa.Fidelity(0.97, bounds=PIXELS)],
}


def rows():
    for classes, threats in CASES.items():
        X, y, X_test, y_test = qa.load_dataset("mnist", classes=classes)
        clf = qa.QuantumClassifier(8, reps=10, random_state=0).fit(X, y)
        for threat in threats:
            start, cpu_start = perf_counter(), process_time()
            proof = qa.certify(clf, X_test, y_test, progress=False)
            proved, undecided = proof.robust(threat), proof.undecided(threat)
            times = duration(perf_counter() - start), duration(process_time() - cpu_start)
            unbroken = proved | undecided
            name = f"{classes[0]} against {classes[1]}"
            yield name, threat, f"{proved.mean():.2%}", f"{unbroken.mean():.2%}", *times


if __name__ == "__main__":
    table(("MNIST", "Threat", "Proved", "The attacks leave", "Time", "CPU time"), rows())
