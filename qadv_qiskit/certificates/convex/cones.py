"""The certifier for amplitude encoding under `Fidelity` with bounds.

Neither the fidelity nor the prediction changes when a state is scaled, so what matters of the
bounds is the cone that they span: the states z = Σ aⱼgⱼ with every aⱼ ≥ 0. For pixels in (0, 1),
the generators gⱼ are the columns of the preprocessing.

Take t with C = I + A/t positive definite, and ν with ν·gⱼ ≥ 0 for every j. A state of the cone with
u·z ≥ √f‖z‖ and a margin zᵀAz ≤ 0 would have

    f‖z‖² ≤ ((u + ν)·z)² ≤ (u + ν)ᵀC⁻¹(u + ν) · zᵀCz ≤ (u + ν)ᵀC⁻¹(u + ν) · ‖z‖².

So there is none if (u + ν)ᵀC⁻¹(u + ν) < f. The same must hold for −u, which is the same state. With
ν = 0 this is the certificate without bounds. The best ν is Cz − u at the z of the cone that
minimises zᵀCz − 2u·z, and that z is also the attack.
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import nnls

from qadv_qiskit.certificates.convex.hessian import ROUNDING
from qadv_qiskit.certificates.convex.ledger import Ledger, has_dense_forms
from qadv_qiskit.certificates.problem import Findings, Problem
from qadv_qiskit.numerics.parallel import each
from qadv_qiskit.numerics.rows import Array, chunks, dots, norms, unit

MAX_FEATURES = 4096
_STEPS, _STEPS_BETWEEN_CHECKS = 1000, 50
_CHUNK_ENTRIES = 1 << 16
# The values of t that are tried, as multiples of the least that keeps C positive.
_SHIFTS = 1 + np.geomspace(1e-3, 1e3, 200)


class _Cone:
    """A cone that holds the state of every row inside the bounds.

    Each feature runs from one of its bounds, the corner, and the other bound is left out.

    Attributes:
        generators: Unit vectors, (generators, amplitudes).
        axis: A unit vector whose product with every generator is positive; None if there is none,
            as when the bounds have zero inside them and so rule out no state.
    """

    def __init__(self, ledger: Ledger) -> None:
        rows, preprocessing = ledger.problem.rows, ledger.problem.model.preprocessing
        low, high = ledger.problem.threat.box(rows)
        low, high = low.min(axis=0), high.max(axis=0)
        upwards = np.abs(low) <= np.abs(high)
        self._corner, self._room = np.where(upwards, low, high), high - low
        self._free = np.flatnonzero((high > low) & ledger.matrix.any(axis=0))
        self.axis: Array | None = None
        if not np.isfinite(self._corner).all():
            return
        self._signs = np.where(upwards, 1.0, -1.0)[self._free]
        vectors = ledger.matrix.T[self._free] * self._signs[:, None]
        anchor = preprocessing.apply(self._corner[None])
        self._anchored = bool(anchor.any())
        if self._anchored:
            vectors = np.vstack([vectors, anchor])
        self._lengths, self.generators = norms(vectors), unit(vectors)
        # The point of the generators' convex hull that is nearest to zero is the best axis.
        system = np.vstack([self.generators.T, np.ones(len(vectors))])
        try:
            weights = nnls(system, np.eye(len(system))[-1], maxiter=30 * len(vectors))[0]
        except RuntimeError:
            return
        axis = unit(weights[None] @ self.generators)[0]
        if (self.generators @ axis).min() > 1e-6:
            self.axis = axis

    def coefficients(self, rows: Array) -> Array:
        """The weights on the generators that give each row's state."""
        steps = (rows - self._corner)[:, self._free] * self._signs
        if self._anchored:
            steps = np.column_stack([steps, np.ones(len(rows))])
        return steps * self._lengths

    def rows(self, coefficients: Array, origin: Array) -> Array:
        """Rows whose states are multiples of those given, as far as the bounds allow."""
        steps = coefficients / self._lengths
        if self._anchored:
            steps, divisor = steps[:, :-1], np.maximum(steps[:, -1], 1e-12)
        else:
            divisor = np.maximum((steps / self._room[self._free]).max(axis=1), 1)
        rows = origin.copy()
        rows[:, self._free] = self._corner[self._free] + self._signs * steps / divisor[:, None]
        return rows


class _Contest:
    """The margin of one class against one rival, in the eigenbasis of its matrix."""

    def __init__(self, ledger: Ledger, cone: _Cone, weights: Array) -> None:
        self._ledger, self._cone = ledger, cone
        values, self._vectors = np.linalg.eigh(ledger.form(weights))
        self._values = values - ROUNDING * len(values)  # so that a tie is never proved
        self._least_shift = max(-self._values[0], ROUNDING)
        self._generators = cone.generators @ self._vectors
        self._axis = cone.axis @ self._vectors
        self._stiffness = np.linalg.norm(self._generators, 2) ** 2
        self._inverses = 1 / (1 + self._values[:, None] / (self._least_shift * _SHIFTS))

    def _excluded(self, units: Array, duals: Array, fidelity: Array) -> Array:
        """Whether the bound holds, once each ν has been moved along the axis until it is valid."""
        shortfall = ROUNDING * (1 + norms(duals))[:, None] - duals @ self._generators.T
        lift = np.maximum(shortfall / (self._generators @ self._axis), 0).max(axis=1)
        vectors = units + duals + 1.001 * lift[:, None] * self._axis
        return (np.square(vectors) @ self._inverses).min(axis=1) < fidelity - 1e3 * ROUNDING

    def proves(self, owners: Array, sign: float) -> Array:
        """Which rows keep a positive margin on the states whose overlap with them has this sign."""
        ledger, values, generators = self._ledger, self._values, self._generators
        rows = ledger.problem.rows[owners]
        lengths = norms(ledger.states[owners])[:, None]
        threat, space = ledger.problem.threat.for_rows(owners), ledger.problem.model.preprocessing
        fidelity = np.maximum(1 - threat.reach(rows, lengths[:, 0], space).infidelity, 0)
        units = sign * (ledger.states[owners] / lengths) @ self._vectors
        point = previous = self._cone.coefficients(rows) / lengths
        shift: Array = np.full((len(owners), 1), 2 * self._least_shift)
        proved = np.zeros(len(owners), bool)
        active: Array = np.arange(len(owners))
        for step in range(1, _STEPS + 1):
            ahead = point + step / (step + 3) * (point - previous)
            states = ahead @ generators
            duals = states * (1 + values / shift) - units
            rate = 1 / (self._stiffness * (1 + max(values[-1], 0) / shift))
            previous, point = point, np.maximum(ahead - rate * (duals @ generators.T), 0)
            # A larger t keeps z nearer to u. It settles where z uses the whole budget.
            used = 1 - dots(unit(states), units) ** 2
            excess = np.maximum(used, 1e-9) / np.maximum(1 - fidelity, 1e-9)
            shift *= excess[:, None] ** 0.02
            shift = shift.clip(1.02 * self._least_shift, _SHIFTS[-1] * self._least_shift)
            if step % _STEPS_BETWEEN_CHECKS:
                continue
            proved[active] = self._excluded(units, duals, fidelity)
            negative = (np.square(states) @ values < 0) & ~proved[active]
            wrong = active[negative]
            candidates = self._cone.rows(point[negative] * lengths[wrong], rows[wrong])
            ledger.offer(owners[wrong], candidates)
            going = ~proved[active] & ~ledger.broken[owners[active]]
            if not going.any():
                break
            active, units, fidelity = active[going], units[going], fidelity[going]
            point, previous, shift = point[going], previous[going], shift[going]
        return proved

    def decide(self, owners: Array) -> Array:
        """Which rows are proved."""

        def work(part: slice) -> Array:
            proved = self.proves(owners[part], 1.0)
            if proved.any():
                proved[proved] = self.proves(owners[part][proved], -1.0)
            return proved

        size = _CHUNK_ENTRIES // len(self._generators)
        return np.concatenate(each(work, chunks(len(owners), size)))


class ConeBound:
    """Decides amplitude-encoded rows under `Fidelity` with bounds, for up to 4,096 features."""

    def applies(self, problem: Problem) -> bool:
        """Whether the model and the threat are of that kind and size."""
        return (
            problem.threat.needs_states
            and problem.threat.bounds is not None
            and problem.rows.shape[1] <= MAX_FEATURES
            and has_dense_forms(problem)
        )

    def decide(self, problem: Problem) -> Findings:
        """Each row as proved, broken with its example, or neither."""
        ledger = Ledger(problem)
        cone = _Cone(ledger)
        if cone.axis is None:
            ledger.unprovable[:] = True
            return ledger.findings()
        for weights, owners in ledger.contests("cone bound"):
            if len(owners):
                proved = _Contest(ledger, cone, weights).decide(owners)
                ledger.unprovable[owners[~proved]] = True
        return ledger.findings()
