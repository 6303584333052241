"""The public attack: checks, pricing, the choice of method, and the verdict."""

from __future__ import annotations

from typing import Any

import numpy as np

from qadv_qiskit.attacks.optimal import obstacle, optimal_examples
from qadv_qiskit.attacks.result import AttackResult, verdict
from qadv_qiskit.engines.base import Engine, EngineLike
from qadv_qiskit.engines.exact.engine import ExactEngine
from qadv_qiskit.engines.factory import as_engine
from qadv_qiskit.engines.results import Usage
from qadv_qiskit.errors import InputError, check_choice, check_count, check_number
from qadv_qiskit.models.losses import squared
from qadv_qiskit.models.model import Model, as_model
from qadv_qiskit.numerics.rows import Array, as_rows, chunks, norms
from qadv_qiskit.search.goal import Goal
from qadv_qiskit.search.search import Search
from qadv_qiskit.threats import Fidelity, Threat, check_threat

METHODS = ("auto", "step", "pgd", "optimal", "sparse", "universal")
_CHUNK_VALUES = 1 << 18


def check_applies(model: Model, threat: Any, rows: Array) -> None:
    """Refuse a threat that does not suit the model or the rows."""
    check_threat(threat).check(rows)
    if isinstance(threat, Fidelity) and model.inputs is not None:
        raise InputError(
            "Fidelity budgets need amplitude encoding. This model's data are gate parameters, so "
            "use L2 or Linf; the result reports the fidelity reached."
        )


def _goal(model: Model, y: Any, target: Any, count: int) -> Goal:
    if target is not None and np.ndim(target) == 0:
        target = [target] * count
    return Goal(model.targets(y, count), None if target is None else model.targets(target, count))


def _features(features: Any, rows: Array) -> Array:
    chosen = np.asarray(features)
    valid = chosen.ndim == 1 and chosen.dtype.kind in "iu" and len(set(chosen)) == len(chosen) > 0
    if not valid or chosen.min() < 0 or chosen.max() >= rows.shape[1]:
        raise InputError(f"features must be distinct column numbers below {rows.shape[1]}.")
    return np.broadcast_to(chosen, (len(rows), len(chosen)))


def _parts(engine: Engine, rows: Array) -> list[slice]:
    """Exact work goes a cache-sized chunk at a time; circuits go together, in few jobs."""
    size = max(64, _CHUNK_VALUES // rows.shape[1]) if isinstance(engine, ExactEngine) else len(rows)
    return chunks(len(rows), size)


def search_examples(
    search: Search, rows: Array, goal: Goal, features: Array | None = None
) -> Array:
    """`search.each`, among the reduced rows wherever that is the same attack and far cheaper."""
    model, threat = search.model, search.threat
    unconstrained = threat.bounds is None and search.k is None and features is None
    reduced = unconstrained and threat.isotropic and model.reducer is not None
    if reduced:
        search.model = model.unreduced
    examples = np.empty_like(rows)
    for part in _parts(search.engine, rows):
        origin = model.encoding.reduce(rows[part]) if reduced else rows[part]
        points = search.each(origin, goal[part], None if features is None else features[part])
        if unconstrained and isinstance(threat, Fidelity):  # the same state, as bright as the row
            points *= (norms(origin) / norms(points))[:, None]
        examples[part] = rows[part] + model.encoding.lift(points - origin) if reduced else points
    search.model = model
    return examples


def _scaled_step(search: Search, rows: Array, goal: Goal, epsilon: float) -> Array:
    """The paper's x + ε·∇L, or x − ε·∇L towards a target."""
    sign, targets = (1, goal.own) if goal.aims is None else (-1, goal.aims)
    found = search.engine.input_gradient(search.model, search.model.encode(rows), squared, targets)
    search.usage, search.significant = found.usage, bool(found.significant.all())
    return rows + sign * epsilon * np.nan_to_num(found.values)


def _effort(model: Model, engine: Engine, method: str) -> tuple[int, int]:
    """The default steps and restarts."""
    if method == "step":
        return 1, 1
    if not isinstance(engine, ExactEngine):
        return 1 if method == "sparse" else 5, 1
    # Outputs oscillate with gate angles, so there the start matters more than the steps.
    steps, restarts = (30, 2) if model.inputs is None else (15, 6)
    return steps, max(restarts, len(model.classes) - 1)


def attack(
    model: Any,
    X: Any,
    y: Any,
    threat: Threat | None = None,
    *,
    method: str = "auto",
    engine: EngineLike = None,
    seed: Any = None,
    target: Any = None,
    steps: int | None = None,
    restarts: int | None = None,
    epsilon: float | None = None,
    k: int | None = None,
    features: Any = None,
    judge: Any = None,
    judge_engine: EngineLike = ...,
    dry_run: bool = False,
) -> Any:
    """Look for examples inside `threat` that the model gets wrong. Returns an `AttackResult`.

    Args:
        method: "optimal" is the certificate's example. "pgd" is projected ascent with momentum
            and restarts. "step" is the paper's one step to the edge of the budget, which is FGSM
            under `Linf`. "sparse" changes only `k` features, or those in `features`. "universal"
            adds one perturbation to every row. "auto" is "optimal" where that applies, and
            otherwise "pgd".
        target: A label to aim at, or one for each row.
        steps, restarts: For the methods that iterate. On the exact engine they default to 30 and
            at least 2, or 15 and 6 where data are gate parameters. On circuits, where each step
            is paid for, they default to 5 and 1.
        epsilon: With "step", move by the paper's ε·∇L. `threat` may then be left out.
        judge, judge_engine: For a transfer attack, the model and the engine on which the examples
            are judged. They default to those on which they were made.
        dry_run: Run nothing, and return the most that the attack could use, as a `Usage`.
    """
    check_choice("method", method, METHODS)
    model, rows = as_model(model, X), as_rows(X)
    victim = model if judge is None else as_model(judge, X)
    for checked in {model, victim}:
        checked.encode(rows)
    goal, victim_goal = (_goal(m, y, target, len(rows)) for m in (model, victim))
    if method == "auto" and (k is not None or features is not None or epsilon is not None):
        method = "sparse" if epsilon is None else "step"
    if epsilon is not None:
        check_number("epsilon", epsilon)
    if epsilon is None or threat is not None:
        check_applies(model, threat, rows)
    if (method == "sparse") != ((k is None) != (features is None)) or (k and features is not None):
        raise InputError('method="sparse" takes either k or features, and no other method does.')
    if epsilon is not None and method != "step":
        raise InputError('epsilon goes with method="step".')
    chosen = None if features is None else _features(features, rows)
    engine = as_engine(engine)
    court = engine if judge_engine is ... else as_engine(judge_engine)
    transfer, tuned = victim is not model or court is not engine, (steps, restarts) != (None, None)
    why_not = "" if threat is None else obstacle(model, engine, threat, target is not None)
    if method == "auto":  # examples on the very boundary transfer badly
        method = "pgd" if why_not or transfer or tuned else "optimal"
    if method == "optimal" and why_not:
        raise InputError(f'method="optimal" does not apply here: {why_not}. Use "pgd".')
    if tuned and method in ("step", "optimal"):
        raise InputError(f"steps and restarts do not apply to method={method!r}.")

    usual_steps, usual_restarts = _effort(model, engine, method)
    steps = usual_steps if steps is None else steps
    restarts = usual_restarts if restarts is None else restarts
    search = Search(
        model,
        engine,
        threat or Fidelity(0),
        engine.generator(seed),
        check_count("steps", steps),
        check_count("restarts", restarts),
        stop_early=steps > 1 and not transfer,
        k=None if k is None else min(check_count("k", k), rows.shape[1]),
    )

    def judging() -> Usage:
        return court.price(victim, victim.encode(rows), "outputs", worst=True) * (2 - court.noisy)

    if dry_run:
        return search.price(rows, chosen) + judging()
    with (
        engine.operation(lambda: search.price(rows, chosen) + judging() * (court is engine)),
        court.operation(judging),
    ):
        move = None
        if method == "optimal":
            examples = optimal_examples(model, engine, search.threat, rows, goal)
        elif method == "universal":
            move = search.universal(rows, goal, _parts(engine, rows))
            examples = np.concatenate([search.shifted(rows[p], move) for p in _parts(engine, rows)])
        elif epsilon is not None:
            examples = _scaled_step(search, rows, goal, epsilon)
        else:
            examples = search_examples(search, rows, goal, chosen)
        fields, usage = [], search.usage
        for part in _parts(court, rows):
            if threat is not None:
                examples[part] = threat.project(rows[part], examples[part], model.encoding)
            found, more = verdict(
                victim, court, rows[part], examples[part], victim_goal[part], revert=move is None
            )
            fields.append(found)
            usage += more
    merged = {name: np.concatenate([found[name] for found in fields]) for name in fields[0]}
    return AttackResult(
        examples,
        usage=usage,
        method=method,
        significant=search.significant,
        perturbation=move,
        **merged,
    )
