"""The paper's experiment from end to end, with the exact figures that it lacks."""

from __future__ import annotations

import json
from collections.abc import Callable
from copy import copy
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from qadv_qiskit.attacks.attack import attack
from qadv_qiskit.attacks.result import AttackResult
from qadv_qiskit.certificates.certify import certify
from qadv_qiskit.engines.base import Engine
from qadv_qiskit.engines.factory import load_engine
from qadv_qiskit.engines.results import Usage
from qadv_qiskit.errors import InputError
from qadv_qiskit.figures.shapes import guess_image_shape
from qadv_qiskit.figures.style import as_png
from qadv_qiskit.files import write_atomically
from qadv_qiskit.io.saved_models import save
from qadv_qiskit.numerics.rows import Array, as_rows
from qadv_qiskit.reports.audit import audit
from qadv_qiskit.reports.paper import figures
from qadv_qiskit.reports.paper.methods_table import format_table, measure_methods
from qadv_qiskit.threats import Fidelity
from qadv_qiskit.training.classifier import QuantumClassifier
from qadv_qiskit.training.hardening import harden
from qadv_qiskit.training.splits import Split
from qadv_qiskit.versions import versions

THREAT = Fidelity(0.9)
FIDELITIES = np.linspace(1, 0.6, 21).round(2).tolist()
_ROUND_FIDELITIES = (0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5)
_CURVES = ("first_models_examples", "fresh_step", "certified")

Models = dict[str, QuantumClassifier]


class Experiment:
    """Trains the paper's model when made. `run` does the rest.

    Args:
        engine: Measures the gradients of four samples, beside the paper's test on Aer.
        say: Takes a line of progress.
    """

    def __init__(self, data: Split, engine: Engine, seed: int, say: Callable[[str], None]) -> None:
        self.X, self.y, self.X_test, self.y_test = data
        self.X, self.X_test = as_rows(self.X), as_rows(self.X_test)
        self.engine, self.seed, self.say = engine, seed, say
        self.image_shape = guess_image_shape(self.X_test)
        # Pixels share one range. Any other feature has its own.
        values, axis = np.vstack([self.X, self.X_test]).real, None if self.image_shape else 0
        self.data_range = values.min(axis=axis), values.max(axis=axis)
        say(f"Training the paper's model on {len(self.X):,} rows")
        self.plain = QuantumClassifier.paper(random_state=seed).fit(self.X, self.y)
        self.shown = self._choose_samples()
        self.shown_threat = self._choose_threat()

    def _choose_samples(self) -> tuple[Array, Array]:
        """Four test rows that are classified right, at most two of a class, and their labels."""
        right = self.plain.predict(self.X_test) == self.y_test
        pairs = [np.flatnonzero(right & (self.y_test == c))[:2] for c in self.plain.classes_]
        chosen = np.concatenate(pairs)[:4]
        if not len(chosen):
            raise InputError(
                "The trained model gets no test row right, so there is none to attack."
            )
        return self.X_test[chosen], self.y_test[chosen]

    def _choose_threat(self) -> Fidelity:
        """The highest round fidelity at which one step wins on all. The paper picks ε by hand."""
        for fidelity in _ROUND_FIDELITIES:
            if attack(self.plain, *self.shown, Fidelity(fidelity), method="step").success.all():
                break
        return Fidelity(fidelity)

    def _attack_shown(self, engine: Engine) -> AttackResult:
        return attack(
            self.plain, *self.shown, self.shown_threat, method="step", engine=engine, seed=self.seed
        )

    def price(self) -> Usage:
        """What `run` would use of the engine."""
        return attack(
            self.plain,
            *self.shown,
            self.shown_threat,
            method="step",
            engine=self.engine,
            seed=self.seed,
            dry_run=True,
        )

    def _measured_attacks(self) -> dict[str, AttackResult]:
        self.say(f"Attacking {len(self.shown[1])} samples with gradients from {self.engine.name}")
        chosen = self._attack_shown(self.engine)
        papers = self._attack_shown(load_engine("aer", gradient="hadamard", seed=self.seed))
        return {
            "hadamard gradients on aer": papers,
            f"{chosen.gradient} gradients on {self.engine.name}": chosen,
        }

    def _attack_in_range(
        self, model: QuantumClassifier, rows: Array, labels: Array, fidelity: float
    ) -> AttackResult:
        """The paper's attacker may give a feature any value. This one keeps to the data's range."""
        threat = Fidelity(fidelity, bounds=self.data_range)
        return attack(model, rows, labels, threat, seed=self.seed)

    def _curves(self, models: Models) -> dict[str, Any]:
        test = self.X_test, self.y_test
        curves: dict[str, Any] = {kind: {name: [] for name in models} for kind in _CURVES}
        for fidelity in FIDELITIES:
            found = {
                name: attack(model, *test, Fidelity(fidelity), method="step", seed=self.seed)
                for name, model in models.items()
            }
            for name, model in models.items():
                on_old_examples = model.score(found["plain"].examples, self.y_test)
                curves["first_models_examples"][name].append(on_old_examples)
                curves["fresh_step"][name].append(found[name].robust_accuracy)
        for name, model in models.items():
            proof = certify(model, *test)
            curves["certified"][name] = [proof.robust_accuracy(Fidelity(f)) for f in FIDELITIES]
        return {"fidelity": FIDELITIES, **curves}

    def _accuracies(self, name: str, models: Models, curves: dict[str, Any]) -> dict[str, float]:
        """One model's clean accuracy, and each reading of its accuracy under `THREAT`."""
        test = self.X_test, self.y_test
        position = FIDELITIES.index(THREAT.f)
        in_range = self._attack_in_range(models[name], *test, THREAT.f)
        return {
            "clean": models[name].score(*test),
            **{kind: curves[kind][name][position] for kind in _CURVES},
            "attacked_in_range": in_range.robust_accuracy,
        }

    def _examples_band(self, heading: str, found: AttackResult) -> figures.Band:
        captions = [
            f"{label} classified as {prediction}\nfidelity {fidelity:.2f}"
            for label, prediction, fidelity in zip(
                self.shown[1], found.predictions, found.fidelity, strict=True
            )
        ]
        return figures.Band(heading, found.examples, captions)

    def _figures(
        self, defended: QuantumClassifier, attacks: dict[str, AttackResult], curves: dict[str, Any]
    ) -> dict[str, Figure]:
        rows, labels = self.shown
        model = self.plain.model_
        captions = [f"{label} classified as {label}" for label in labels]
        before = [figures.Band("Before the attack", rows, captions)]
        after = [
            self._examples_band(f"One step with {name}: {found.usage.circuits:,} circuits", found)
            for name, found in attacks.items()
        ]
        heading = "Many exact steps, within the data's range"
        in_range = self._attack_in_range(self.plain, rows, labels, self.shown_threat.f)
        after.append(self._examples_band(heading, in_range))
        defence = f"The paper's defence: training on fixed examples at fidelity {THREAT.f}"
        return {
            "fig2_classifier": figures.classifier_circuit(model, self.plain.reps),
            "fig3_training": figures.training_curves(
                self.plain.history_, "Training by the paper's recipe"
            ),
            "fig4_originals": figures.sample_grid(before, self.image_shape, self.data_range),
            "fig5_kappa_circuit": figures.hadamard_circuit(model, rows[0]),
            "fig6_adversarial": figures.sample_grid(after, self.image_shape, self.data_range),
            "fig7_adversarial_training": figures.training_curves(defended.history_, defence),
            "fig8_accuracy_vs_fidelity": figures.accuracy_against_fidelity(curves),
        }

    def run(self, folder: Path, source: str, names: list[str] | None = None) -> dict[str, Any]:
        """Write the models, figures, report and `results.json`, and return the results.

        Args:
            source: The data's name.
            names: Of the features. Saved models keep them, so that an audit finds its columns.
        """
        attacks = self._measured_attacks()
        self.say("Measuring Table 1 on Aer")
        table = measure_methods(self.plain.model_, self.shown[0][0], self.seed)
        write_atomically(folder / "table1.md", (format_table(table) + "\n").encode())

        self.say("Retraining by the paper's defence, and hardening")
        models = {"plain": self.plain}
        for name, method in (("paper_defence", "paper"), ("hardened", "auto")):
            models[name] = harden(self.plain, self.X, self.y, THREAT, method=method)
        for name, model in models.items():
            save(_with_names(model, names), folder / f"{name}.qadv")

        self.say(f"Attacking and certifying all {len(self.X_test):,} test rows on the exact engine")
        curves = self._curves(models)
        results = {
            "data": source,
            "classes": self.plain.classes_.tolist(),
            "train_rows": len(self.X),
            "test_rows": len(self.X_test),
            "data_range": [end.tolist() for end in self.data_range],
            "num_qubits": self.plain.model_.num_qubits,
            "reps": self.plain.reps,
            "fidelity": THREAT.f,
            "models": {name: self._accuracies(name, models, curves) for name in models},
            "measured_attacks": {name: _record(found) for name, found in attacks.items()},
            "table1": table,
            "curves": curves,
            "history": {name: model.history_ for name, model in models.items()},
            "seed": self.seed,
            "versions": versions(),
        }
        write_atomically(folder / "results.json", json.dumps(results, indent=1).encode())

        self.say("Drawing the figures and the report")
        for name, figure in self._figures(models["paper_defence"], attacks, curves).items():
            write_atomically(folder / f"{name}.png", as_png(figure))
        title = f"Robustness audit of the hardened model on {source}"
        report = audit(models["hardened"], self.X_test, self.y_test, THREAT, title=title)
        report.save(folder / "report.html")
        return results


def _with_names(classifier: QuantumClassifier, names: list[str] | None) -> QuantumClassifier:
    """The classifier as if fitted on named columns, unless two have one name."""
    if not names or len({name.casefold() for name in names}) < len(names):
        return classifier
    named = copy(classifier)
    named.model_ = classifier.model_.with_features(len(names), names)
    return named


def _record(found: AttackResult) -> dict[str, Any]:
    return {
        "success": found.success.tolist(),
        "fidelity": found.fidelity.tolist(),
        "range": [float(found.examples.real.min()), float(found.examples.real.max())],
        "significant": found.significant,
        "usage": asdict(found.usage),
    }


def summary(results: dict[str, Any]) -> str:
    """The main findings, for a terminal."""
    lines = [format_table(results["table1"]), ""]
    for name, found in results["measured_attacks"].items():
        low, high = found["range"]
        lines.append(
            f"One step with {name} won {sum(found['success'])} of {len(found['success'])}, "
            f"with features from {low:.3g} to {high:.3g}."
        )
    corner = f"Accuracy at fidelity {results['fidelity']}"
    headings = ("Clean", "Old examples", "Fresh step", "Certified", "In range")
    lines += ["", f"{corner:26}" + "".join(f"{heading:>14}" for heading in headings)]
    for key, name in figures.MODEL_NAMES.items():
        accuracies = results["models"][key].values()
        lines.append(f"{name:26}" + "".join(f"{accuracy:14.1%}" for accuracy in accuracies))
    lines += [
        "",
        "In range: what an attack leaves that keeps each feature within the range of the data.",
        "The other attackers may leave that range.",
    ]
    return "\n".join(lines)
