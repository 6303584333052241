"""The objective for threats that turn a state alike in every direction, such as fidelity or L2.

The margin against a rival is a quadratic form, whose least value within an angle of a state takes
a few matrix products to find. So every row meets its worst state against every rival, as it does
in the certificate, and a batch of hundreds of rows costs one pass through the circuit.
"""

import numpy as np

from qadv_qiskit.engines.exact.form_gradients import TrainableForms
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array, dots
from qadv_qiskit.training.loop import BatchGradient, Objective, table_scores
from qadv_qiskit.training.robust_loss import RobustLoss

_SEARCH_STEPS = 6
_MAX_CLASSES, _MAX_ENTRIES = 10, 1 << 23  # of a batch, and of its classes' margin matrices


def _unit(vectors: Array) -> Array:
    return vectors / (np.sqrt(dots(vectors, vectors))[..., None] + 1e-20)


def worst_states(margins: Array, units: Array, sines: Array) -> Array:
    """The states at a given angle from `units` on which the forms `margins` are about least.

    Args:
        margins: (..., width, width).
        units, sines: (..., rows, width) and (..., rows, 1).
    """
    along, states, heading = np.sqrt(1 - sines**2) * units, units, 0 * units
    for step in range(_SEARCH_STEPS):
        gradient = states @ margins
        across = gradient - dots(gradient, units)[..., None] * units
        # Averaging with the last heading stops it from flipping where the form is convex.
        heading = _unit(_unit(across) + (1.0 if step == 1 else 0.5) * heading)
        states = along - sines * heading
    return states


def on_worst_states(
    units: Array,
    targets: Array,
    sines: Array,
    loss: RobustLoss,
    batch_size: int,
    random: np.random.Generator,
) -> Objective:
    """The robust loss on clean states, and on their worst states against each rival.

    A batch takes as many rows from each of up to ten classes, and weights each class by its size.

    Args:
        units: The real input states.
        sines: For each, the sine of the angle by which the threat can turn it.
    """
    units, sines, width = units.astype(np.float32), sines.astype(np.float32), units.shape[1]
    present, sizes = np.unique(targets, return_counts=True)
    members = [np.flatnonzero(targets == own) for own in present]

    def objective(model: Model, done: float) -> BatchGradient:
        forms, classes = TrainableForms(model, width), len(model.classes)
        count = min(len(present), _MAX_CLASSES, max(2, _MAX_ENTRIES // (classes * width**2)))
        drawn = random.choice(len(present), count, replace=False)
        chosen = np.array([random.choice(members[i], -(-batch_size // count)) for i in drawn])
        row_weights = sizes[drawn] / (sizes[drawn].sum() * chosen.shape[1])

        # The axes are the class, the rival, the row and the amplitude.
        contests = [model.decision.contests(int(own)) for own in present[drawn]]
        contrasts = np.array([[one.weights for one in own] for own in contests], np.float32)
        margins = np.tensordot(contrasts, forms.matrices, 1)
        clean = units[chosen][:, None]
        reach = loss.budget_fraction(done) * sines[chosen]
        worst = worst_states(margins, clean, reach[:, None, :, None])
        states = np.concatenate(np.broadcast_arrays(clean, worst), axis=2)
        leads = dots(states @ margins, states).swapaxes(1, 2)

        # Each row's own class comes first, with a score of zero.
        scores = np.pad(-leads.reshape(-1, classes - 1).astype(float), [(0, 0), (1, 0)])
        attacked = np.tile(np.repeat([False, True], chosen.shape[1]), count)
        values, by_scores = loss(scores, np.zeros(len(scores), int), attacked)
        weights = np.repeat(row_weights, 2 * chosen.shape[1])
        by_scores *= weights[:, None]
        loss.learn_scale(scores, by_scores)

        by_leads = -by_scores[:, 1:].reshape(leads.shape).swapaxes(1, 2)
        by_leads = np.where(np.abs(by_leads) > 1e-20, by_leads, 0).astype(np.float32)
        by_margins = (states * by_leads[..., None]).mT @ states
        moments = np.tensordot(contrasts, by_margins, ((0, 1), (0, 1)))
        by_table = table_scores(model)
        return BatchGradient(
            loss=float(values @ weights) / 2,
            accuracy=float((leads > 0).all(axis=2).ravel() @ weights) / 2,
            weights=forms.by_weights(moments),
            bias=np.trace(moments, axis1=1, axis2=2),
            table=forms.by_diagonals(moments) if by_table.size else by_table,
        )

    return objective
