"""What a reader must know to trust an audit: the attacker, and signs of a misread model."""

import numpy as np

from qadv_qiskit.engines.factory import EXACT
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.search.target import Target
from qadv_qiskit.threats import Threat

_NEAR_CHANCE = 0.15  # of the way from chance to a perfect score
_PROBED_ROWS = 8


def describe_attacker(target: Target, threat: Threat, rows: Array) -> str:
    """Who the verdict assumes, in a sentence."""
    encoding = f" ({target.model.describe_input(rows.shape[1])})" if target.model else ""
    power = "changes the features as real numbers"
    if rows.dtype.kind == "c" or threat.moves is not None:
        power = threat.moves or "may prepare any complex state"
    text = f"The attacker knows the model, and {power}{encoding}."
    if threat.needs_states and target.space.matrix is not None:
        text += " Fidelity is that of the reduced states, after PCA or other preprocessing."
    return text


def ignores_input(model: Model, rows: Array) -> bool:
    """Whether the exact outputs are the same at some rows, and flat round them."""
    some = rows[np.linspace(0, len(rows) - 1, min(len(rows), _PROBED_ROWS)).astype(int)]
    shaken = some * np.random.default_rng(0).uniform(0.9, 1.1, some.shape) + 0.01 * np.roll(some, 1)
    points = np.concatenate([some, shaken[~model.undefined(shaken)]])
    outputs = EXACT.outputs(model, model.batch(points)).values
    return len(np.unique(points, axis=0)) > 1 and bool(
        np.ptp(outputs, axis=0).max() <= 1e-13 * model.readout.scale
    )


def near_chance(correct: Array, targets: Array, num_classes: int) -> bool:
    """Whether the mean accuracy over the classes is no better than a guess, or not much."""
    balanced = np.mean([correct[targets == own].mean() for own in np.unique(targets)])
    return bool(balanced <= 1 / num_classes + _NEAR_CHANCE * (1 - 1 / num_classes))


IGNORES_INPUT = "The model ignores its input: its outputs are constant, so robustness says nothing."
NEAR_CHANCE = (
    "Clean accuracy is near chance, or below it. If the model does better elsewhere, check the "
    "encoding, the bit order (qubit 0 is last in a label and lowest in an index), the observable "
    "and the class order."
)
LOST_IN_NOISE = "Some gradients could not be told from noise, so the attack on circuits is weak."
