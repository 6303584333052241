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
from qadv_qiskit.certificates.certify import certify
from qadv_qiskit.engines.base import Engine
from qadv_qiskit.engines.factory import load_engine
from qadv_qiskit.engines.results import Usage
from qadv_qiskit.errors import InputError
from qadv_qiskit.files import write_atomically
from qadv_qiskit.io.saved_models import save
from qadv_qiskit.numerics.rows import as_rows
from qadv_qiskit.reports import paper_figures as figures
from qadv_qiskit.reports.audit import audit, guess_image_shape, versions
from qadv_qiskit.reports.methods_table import format_table, measure_methods
from qadv_qiskit.reports.pictures import as_png
from qadv_qiskit.threats import Fidelity
from qadv_qiskit.training.classifier import QuantumClassifier
from qadv_qiskit.training.hardening import harden
from qadv_qiskit.training.splits import Split

THREAT = Fidelity(0.9)
FIDELITIES = np.linspace(1, 0.6, 21).round(2).tolist()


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
        say(f"Training the paper's model on {len(self.X):,} rows")
        self.plain = QuantumClassifier.paper(random_state=seed).fit(self.X, self.y)
        right = self.plain.predict(self.X_test) == self.y_test
        pairs = [
            np.flatnonzero(right & (self.y_test == label))[:2] for label in self.plain.classes_
        ]
        if not len(shown := np.concatenate(pairs)[:4]):
            raise InputError(
                "The trained model gets no test row right, so there is none to attack."
            )
        self.shown = self.X_test[shown], self.y_test[shown]
        # The paper picks each ε by hand. Here: the mildest round fidelity that fells all four.
        steps = (Fidelity(f) for f in (0.95, 0.9, 0.85, 0.8, 0.7, 0.6))
        felling = (
            t for t in steps if attack(self.plain, *self.shown, t, method="step").success.all()
        )
        self.shown_threat = next(felling, Fidelity(0.5))

    def _attack_shown(self, engine: Engine, dry_run: bool = False) -> Any:
        return attack(
            self.plain,
            *self.shown,
            self.shown_threat,
            method="step",
            engine=engine,
            seed=self.seed,
            dry_run=dry_run,
        )

    def price(self) -> Usage:
        """What `run` would use of the engine."""
        return self._attack_shown(self.engine, dry_run=True)

    def _measured_attacks(self) -> dict[str, Any]:
        method = getattr(self.engine, "gradient", "adjoint")
        self.say(f"Attacking {len(self.shown[1])} samples with gradients from {self.engine.name}")
        chosen = self._attack_shown(self.engine)
        papers = self._attack_shown(load_engine("aer", gradient="hadamard", seed=self.seed))
        return {"hadamard gradients on aer": papers} | {
            f"{method} gradients on {self.engine.name}": chosen
        }

    def _curves(self, models: dict[str, QuantumClassifier]) -> dict[str, Any]:
        test = self.X_test, self.y_test
        curves: dict[str, Any] = {
            kind: {name: [] for name in models} for kind in ("first_models_examples", "fresh_step")
        }
        for fidelity in FIDELITIES:
            found = {
                name: attack(model, *test, Fidelity(fidelity), method="step", seed=self.seed)
                for name, model in models.items()
            }
            for name, model in models.items():
                old = model.score(found["plain"].examples, self.y_test)
                curves["first_models_examples"][name].append(old)
                curves["fresh_step"][name].append(found[name].robust_accuracy)
        proofs = {name: certify(model, *test) for name, model in models.items()}
        curves["certified"] = {
            name: [proof.robust_accuracy(Fidelity(f)) for f in FIDELITIES]
            for name, proof in proofs.items()
        }
        return {"fidelity": FIDELITIES, **curves}

    def _figures(
        self, defended: QuantumClassifier, attacks: dict[str, Any], curves: dict[str, Any]
    ) -> dict[str, Figure]:
        (rows, labels), model = self.shown, self.plain.model_
        style = guess_image_shape(self.X_test), float(self.X_test.max())
        after = [
            (
                f"One step with {name}: {found.usage.circuits:,} circuits in all",
                found.examples,
                [
                    f"{label} taken for {guess}\nfidelity {fidelity:.2f}"
                    for label, guess, fidelity in zip(
                        labels, found.predictions, found.fidelity, strict=True
                    )
                ],
            )
            for name, found in attacks.items()
        ]
        before = [("Before the attack", rows, [f"{label} taken for {label}" for label in labels])]
        defence = f"The paper's defence: training on fixed examples at fidelity {THREAT.f}"
        return {
            "fig2_classifier": figures.classifier_circuit(model, self.plain.reps),
            "fig3_training": figures.training_curves(
                self.plain.history_, "Training by the paper's recipe"
            ),
            "fig4_originals": figures.sample_grid(before, *style),
            "fig5_kappa_circuit": figures.hadamard_circuit(model, rows[0]),
            "fig6_adversarial": figures.sample_grid(after, *style),
            "fig7_adversarial_training": figures.training_curves(defended.history_, defence),
            "fig8_accuracy_vs_fidelity": figures.accuracy_against_fidelity(curves),
        }

    def run(self, folder: Path, source: str, names: list[str] | None = None) -> dict[str, Any]:
        """Write the models, figures, report and `results.json`, and return the results.

        Args:
            names: Of the features. Saved models keep them, so that an audit finds its columns.
        """

        def keep(clf: QuantumClassifier, name: str) -> None:
            named = copy(clf)
            if names and len({name.casefold() for name in names}) == len(names):
                named.feature_names_in_ = np.array(names, object)
            save(named, folder / f"{name}.qadv")

        keep(self.plain, "plain")  # first, so that no paid work meets a folder that is closed
        attacks = self._measured_attacks()
        self.say("Measuring Table 1 on Aer")
        table = measure_methods(self.plain.model_, self.shown[0][0], self.seed)
        write_atomically(folder / "table1.md", (format_table(table) + "\n").encode())
        self.say("Retraining by the paper's defence, and hardening")
        models = {"plain": self.plain}
        for name, method in (("paper_defence", "paper"), ("hardened", "auto")):
            models[name] = harden(self.plain, self.X, self.y, THREAT, method=method)
            keep(models[name], name)
        self.say(f"Attacking and certifying all {len(self.X_test):,} test rows on the exact engine")
        curves, at = self._curves(models), FIDELITIES.index(THREAT.f)
        results = {
            "data": source,
            "classes": self.plain.classes_.tolist(),
            "train_rows": len(self.X),
            "test_rows": len(self.X_test),
            "num_qubits": self.plain.model_.num_qubits,
            "reps": self.plain.reps,
            "fidelity": THREAT.f,
            "models": {
                name: {"clean": model.score(self.X_test, self.y_test)}
                | {kind: curves[kind][name][at] for kind in curves if kind != "fidelity"}
                for name, model in models.items()
            },
            "measured_attacks": {
                name: {
                    "success": found.success.tolist(),
                    "fidelity": found.fidelity.tolist(),
                    "significant": found.significant,
                    "usage": asdict(found.usage),
                }
                for name, found in attacks.items()
            },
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
        audit(models["hardened"], self.X_test, self.y_test, THREAT, title=title).save(
            folder / "report.html"
        )
        return results


def summary(results: dict[str, Any]) -> str:
    """The main findings, for a terminal."""
    heads = ("Clean", "Old examples", "Fresh step", "Certified")
    lines = [
        format_table(results["table1"]),
        "",
        *(
            f"One step with {name} won {sum(found['success'])} of {len(found['success'])}."
            for name, found in results["measured_attacks"].items()
        ),
        "",
        f"{'Accuracy at fidelity ' + str(results['fidelity']):26}"
        + "".join(f"{h:>14}" for h in heads),
    ]
    for key, name in figures.MODEL_NAMES.items():
        lines.append(f"{name:26}" + "".join(f"{v:14.1%}" for v in results["models"][key].values()))
    return "\n".join(lines)
