"""Proofs of robustness: for each sample, the least change that makes it wrong."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qadv_qiskit.certificates.dense import dense_solutions
from qadv_qiskit.certificates.lanczos import GAP, lanczos_solutions
from qadv_qiskit.certificates.lipschitz import least_infidelity, lipschitz_radius
from qadv_qiskit.engines.exact.simulator import simulator_for
from qadv_qiskit.errors import InputError, check_choice
from qadv_qiskit.models.model import Model, as_model
from qadv_qiskit.numerics.rows import Array, as_rows, chunks, dots
from qadv_qiskit.threats import Fidelity, Linf, Threat, check_threat

MAX_DENSE_BYTES = 512 << 20


@dataclass(frozen=True, eq=False)
class Certificate:
    """What `certify` proves.

    Attributes:
        infidelity: The least 1 − F that makes each sample wrong: 0 if it is wrong already, and
            infinite if no state does.
        examples: Rows, shaped like X, that are wrong at that infidelity. Where there is none, the
            row itself. None for a model whose data are gate parameters.
        correct: Which samples the model gets right.
        exact: False if `infidelity` is only a lower bound.
        states: "real" or "complex".
    """

    infidelity: Array
    examples: Array | None
    correct: Array
    exact: bool
    states: str
    _model: Model = field(repr=False)
    _rows: Array = field(repr=False)
    _norms: Array = field(repr=False)
    _radii: dict[str, Array] = field(default_factory=dict, repr=False)

    def __repr__(self) -> str:
        return (
            f"Certificate({len(self.correct)} samples, {self.correct.mean():.1%} correct, median "
            f"infidelity {np.median(self.infidelity):.3g}, {'exact' if self.exact else 'a bound'})"
        )

    def radius(self, norm: str = "L2") -> Array:
        """For each sample, the "L2" or "Linf" distance within which it cannot be made wrong."""
        check_choice(
            "norm", norm := str(getattr(norm, "__name__", norm)).capitalize(), ("L2", "Linf")
        )
        if norm not in self._radii:
            if self._model.inputs is None:
                features = self._rows.shape[1] if norm == "Linf" else 1
                radius = self._norms * np.sqrt(self.infidelity / features)
            else:
                order = np.inf if norm == "Linf" else 2
                radius = lipschitz_radius(self._model, self._rows, self.infidelity, order)
            self._radii[norm] = radius
        return self._radii[norm]

    def robust(self, threat: Threat) -> Array:
        """Which samples are right, and proved to stay so under `threat`."""
        if check_threat(threat).budget == 0:
            return self.correct.copy()
        reach = (
            self.infidelity if isinstance(threat, Fidelity) else self.radius(type(threat).__name__)
        )
        return self.correct & (reach > threat.budget)

    def robust_accuracy(self, threat: Threat) -> float:
        """The share of samples that are `robust`. It is a lower bound unless `is_exact`."""
        return float(self.robust(threat).mean())

    def is_exact(self, threat: Threat) -> bool:
        """Whether `robust_accuracy` is the true figure. Under `Linf` or `bounds` it is a bound."""
        return self.exact and check_threat(threat).bounds is None and not isinstance(threat, Linf)


def _prefers_dense(model: Model, units: Array) -> bool:
    count, width = units.shape
    need = (len(model.readout) + 3) * width**2 * units.itemsize
    # Past a small size, an eigendecomposition pays only if many rows share it.
    return width <= 512 or (need <= MAX_DENSE_BYTES and count > width**2 / 16_000)


def nearest_states(model: Model, units: Array, targets: Array) -> tuple[Array, Array]:
    """The least infidelity and the state that reaches it. Rows with target −1 stay as they are."""
    infidelity, states = np.where(targets < 0, 0.0, np.inf), units.copy()
    solve = dense_solutions if _prefers_dense(model, units) else lanczos_solutions
    for _, rows, found in solve(model, units, targets):
        better = found.infidelity < infidelity[rows]
        infidelity[rows[better]], states[rows[better]] = (
            found.infidelity[better],
            found.states[better],
        )
    return infidelity, states


def certify(model: Any, X: Any, y: Any, *, states: str = "real") -> Certificate:
    """The least infidelity that makes each sample wrong, and the example that does it.

    This is exact for amplitude encoding, over all rows of the width of X. For a model whose data
    are gate parameters it is a lower bound, from which sound radii follow.

    Args:
        states: What the attacker may prepare: "real" amplitudes or any "complex" state.
    """
    check_choice("states", states, ("real", "complex"))
    model, rows = as_model(model, X), as_rows(X)
    batch = model.encode(rows)
    targets = model.targets(y, len(batch))
    if rows.dtype.kind == "c" and states == "real":
        raise InputError('X holds complex states, so certify it with states="complex".')
    outputs = simulator_for(model).outputs(batch.values)
    correct = model.winners(outputs) == targets
    targets = np.where(correct, targets, -1)
    if model.inputs is not None:
        infidelity = least_infidelity(model, outputs, targets)
        return Certificate(
            infidelity, None, correct, False, states, model, rows.copy(), batch.norms
        )

    units = batch.values.astype(complex) if states == "complex" else batch.values
    infidelity, nearest = nearest_states(model, units, targets)
    examples, exact = np.empty(rows.shape, units.dtype), True
    for part in chunks(len(rows), (1 << 18) // rows.shape[1]):
        reached = 1 - np.abs(dots(units[part], nearest[part])) ** 2
        found = np.isfinite(infidelity[part])
        exact &= bool((np.abs(reached - infidelity[part])[found] <= 100 * GAP).all())
        moves = (nearest[part] - units[part]) * batch.norms[part, None]
        examples[part] = rows[part] + model.encoding.lift(moves)
    return Certificate(infidelity, examples, correct, exact, states, model, rows, batch.norms)
