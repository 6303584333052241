"""The nearest wrong state: the exact certificate for amplitude encoding, and a bound elsewhere."""

from __future__ import annotations

import numpy as np

from qadv_qiskit.certificates.dense import dense_solutions
from qadv_qiskit.certificates.lanczos import GAP, lanczos_solutions
from qadv_qiskit.certificates.problem import Findings, NearestStates, Problem
from qadv_qiskit.certificates.secular import spectral_bound
from qadv_qiskit.engines.exact.simulators import simulator_for
from qadv_qiskit.models.encodings import Batch
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array, chunks, dots, unit

MAX_DENSE_BYTES = 512 << 20
# An example stops this short of the budget, so that it is still inside once rounded and saved.
_INSIDE = 1 - 1e-4
_LARGEST_ANGLE = 1.4  # past it, the nearest row with a given state all but vanishes


def _dense_fits(model: Model, units: Array) -> bool:
    return (len(model.readout) + 3) * units.shape[1] ** 2 * units.itemsize <= MAX_DENSE_BYTES


def _prefers_dense(model: Model, units: Array) -> bool:
    count, width = units.shape
    width = min(width, 1 << model.num_qubits)
    rivals = len(model.classes) - 1
    decompositions = min(rivals * (rivals + 1) // 2, count)
    # Past a small size, an eigendecomposition pays only if it stands in for many Lanczos runs.
    is_shared = count * rivals / decompositions > width**2 / 16_000
    return width <= 512 or (_dense_fits(model, units) and is_shared)


def _solve(model: Model, units: Array, targets: Array, dense: bool) -> NearestStates:
    infidelity, states = np.full(len(units), np.inf), units.copy()
    for _, rows, found in (dense_solutions if dense else lanczos_solutions)(model, units, targets):
        better = found.infidelity < infidelity[rows]
        infidelity[rows[better]] = found.infidelity[better]
        states[rows[better]] = found.states[better]
    reached = 1 - np.abs(dots(units, states)) ** 2
    attained = np.abs(reached - infidelity) <= 100 * GAP
    if not (dense and model.decision.needs_every_contest):
        attained &= model.winners(simulator_for(model).outputs(states)) != targets
    return NearestStates(infidelity, states, attained | np.isinf(infidelity))


def _spectral(model: Model, values: Array, targets: Array) -> NearestStates:
    """A bound on how far the final state must move, from the margins and their spectra alone."""
    outputs, infidelity = simulator_for(model).outputs(values), np.full(len(values), np.inf)
    for own in np.unique(targets).tolist():
        rows = targets == own
        for contest in model.decision.contests(own):
            margins, span = outputs[rows] @ contest.weights, model.readout.span(contest.weights)
            bound = spectral_bound(margins, span, contest.loses_ties)
            infidelity[rows] = np.minimum(infidelity[rows], bound)
    return NearestStates(infidelity, values, np.zeros(len(values), bool))


def nearest_states(model: Model, values: Array, targets: Array) -> NearestStates:
    """For the `values` of a batch, whose rows the model assigns to `targets`."""
    if not model.encoding.is_state:
        return _spectral(model, values, targets)
    dense = _prefers_dense(model, values)
    found = _solve(model, values, targets, dense)
    if not (dense or found.attained.all()) and _dense_fits(model, values):
        return _solve(model, values, targets, dense=True)
    return found


def nearest_for(problem: Problem, batch: Batch | None = None) -> NearestStates:
    """The problem's nearest states, from those that it shares if it has any.

    Args:
        batch: Its rows, if they are encoded already.
    """
    if problem.nearest is not None:
        return problem.nearest()
    batch = problem.model.batch(problem.rows) if batch is None else batch
    return nearest_states(problem.model, batch.values, problem.targets)


def beyond(infidelity: Array, reach: Array) -> Array:
    """Where a wrong state is out of reach, by more than rounding could account for."""
    return np.isinf(infidelity) | (infidelity > reach * (1 + 1e-9) + 1e-14)


def optimal_examples(problem: Problem) -> Array:
    """Each row, turned towards its nearest wrong state, and past it as far as the budget allows.

    The threat must be isotropic.
    """
    batch = problem.model.batch(problem.rows)
    nearest = nearest_for(problem, batch)
    parts = chunks(len(problem), max(256, (1 << 18) // problem.rows.shape[1]))
    return np.concatenate([_turned(problem[part], batch[part], nearest[part]) for part in parts])


def _turned(problem: Problem, batch: Batch, nearest: NearestStates) -> Array:
    model, space = problem.model, problem.model.preprocessing
    reach = problem.threat.reach(problem.rows, batch.norms, space)
    along = dots(batch.values, nearest.states).real
    across = nearest.states - along[:, None] * batch.values
    needed = np.arctan2(np.sqrt(dots(across, across).real), along)
    across = unit(across) * (needed > 1e-14)[:, None]
    allowed = np.arcsin(np.sqrt(np.minimum(reach.infidelity, 1)))
    first = np.minimum(needed, allowed)
    last = np.maximum(first, np.minimum(_INSIDE * allowed, _LARGEST_ANGLE)) * across.any(axis=1)

    def at(angles: Array, rows: Array | slice = slice(None)) -> Array:
        cosines, sines = np.cos(angles)[:, None], np.sin(angles)[:, None]
        states = sines * across[rows]
        states += cosines * batch.values[rows]
        return states

    # Far past the boundary, a state can come out on its right side again.
    angles, pending = last.copy(), np.flatnonzero(first < last)
    for share in (0.5, 0.1, 0.0):
        if not len(pending):
            break
        outputs = simulator_for(model).outputs(at(angles[pending], pending))
        pending = pending[model.winners(outputs) == problem.targets[pending]]
        angles[pending] = (first + share * (last - first))[pending]
    states = at(angles)
    if not reach.keeps_norm:
        states *= np.maximum(np.cos(angles), 1e-9)[:, None]
    states -= batch.values
    states *= batch.norms[:, None]
    return problem.rows + space.lift(states)


class NearestState:
    """Proves the rows whose nearest wrong state is farther than the threat can turn them.

    Under an isotropic threat it breaks all the others.
    """

    def applies(self, problem: Problem) -> bool:
        if not problem.model.encoding.is_state:
            return problem.threat.needs_states
        first, space = problem[:1], problem.model.preprocessing
        return bool(np.isfinite(first.threat.reach(first.rows, np.ones(1), space).infidelity)[0])

    def decide(self, problem: Problem) -> Findings:
        model, space = problem.model, problem.model.preprocessing
        batch = model.batch(problem.rows)
        reach = problem.threat.reach(problem.rows, batch.norms, space)
        proved = beyond(nearest_for(problem, batch).infidelity, reach.infidelity)
        broken = np.zeros(len(problem), bool)
        if proved.all() or not (model.encoding.is_state and problem.threat.is_isotropic(space)):
            return Findings(proved, broken, problem.rows)
        examples, rest = problem.rows.copy(), problem[~proved]
        examples[~proved] = optimal_examples(rest)
        broken[~proved] = rest.is_wrong(examples[~proved])
        return Findings(proved, broken, examples)
