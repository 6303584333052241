"""The public attack: check the arguments, price the work, make examples and judge them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal, overload

import numpy as np

from qadv_qiskit.attacks.judging import Judgement, judge_examples
from qadv_qiskit.attacks.methods import Made, choose_method
from qadv_qiskit.attacks.result import AttackResult
from qadv_qiskit.attacks.sources import GradientSource, choose_source
from qadv_qiskit.attacks.spending import fit_to_budget, price, within_caps
from qadv_qiskit.attacks.task import Options, Task, goal_for
from qadv_qiskit.engines.base import Engine, EngineLike
from qadv_qiskit.engines.factory import as_engine
from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.interop.targets import (
    keeps_circuits,
    read_circuit_subject,
    read_judge,
    read_subject,
)
from qadv_qiskit.threats import Threat

_Outcome = tuple[GradientSource, Made, Judgement]


@overload
def attack(
    model: Any, X: Any, y: Any, threat: Threat | None = ..., *, dry_run: Literal[True], **more: Any
) -> Usage: ...


@overload
def attack(
    model: Any, X: Any, y: Any, threat: Threat | None = ..., **more: Any
) -> AttackResult: ...


def attack(  # type: ignore[misc]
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
    effort: int | None = None,
    judge: Any = None,
    judge_engine: EngineLike = ...,
    qpu_seconds: float | None = None,
    dry_run: bool = False,
) -> AttackResult | Usage:
    """Look for examples inside `threat` that the model gets wrong.

    Args:
        model: A `Model`, or a fitted classifier, Pipeline, kernel machine or PyTorch module.
        X: Rows as the model's own `predict` takes them, or quantum states.
        y: Their labels.
        threat: What the attacker may do.
        method: "optimal" follows the certificate. "pgd" is projected ascent with momentum and
            restarts. "step" is the paper's one step to the edge of the budget, which is FGSM under
            `Linf`. "sparse" changes only `k` features, or those in `features`. "universal" adds one
            perturbation to every row. "auto" is "optimal" where that applies. Otherwise it is
            "pgd", which then leaves alone the rows that are proved robust.
        engine: Where gradients come from. By default the exact engine, whatever engine the
            classifier itself has, so a device is used only if it is passed here.
        seed: For random starts.
        target: A label to aim at, or one for each row.
        steps, restarts: For the methods that iterate. On the exact engine they default to at most
            30 and 2, or 15 and 6 where data are gate parameters, with a start for each rival class.
            On circuits, where each step is paid for, they default to 5 and 1, unless it is
            cheaper to measure the model once. Steps are then free.
        epsilon: With "step", move by the paper's ε·∇L. `threat` may then be left out.
        k, features: For "sparse": how many features may change, or which, by number or name.
        effort: With "auto", the boxes a row that branch and bound may spend on more examples.
        judge, judge_engine: For a transfer attack, the classifier and the engine on which the
            examples are judged. The judge needs only `predict`.
        qpu_seconds: A budget of time on the device, in place of the engine's shots. It is shared
            between gradients and judging, and the price stays within it. The cap still holds.
        dry_run: Run nothing, and return the most that the attack could use.

    Returns:
        An `AttackResult` or, for a dry run, a `Usage`.

    Raises:
        InputError: If the rows, labels, threat or options do not fit the model.
        BudgetError: If the attack could pass the engine's cap or `qpu_seconds`. Nothing was sent.

    Example:
        >>> import qadv_qiskit as qa
        >>> from qiskit import QuantumCircuit
        >>> model = qa.Model(QuantumCircuit(1), "Z")
        >>> qa.attack(model, [[1, 0], [1, 0.9]], [0, 0], qa.Linf(0.1)).success.tolist()
        [False, True]
    """
    options = Options(method, steps, restarts, epsilon, k, features, effort)
    engine = as_engine(engine)
    judging_engine = engine if judge_engine is ... else as_engine(judge_engine)
    as_circuits = keeps_circuits(X, threat, engine, judging_engine)
    subject = (read_circuit_subject if as_circuits else read_subject)(model, X, engine)
    attacked, rows = subject.target, subject.rows
    if threat is not None or epsilon is None:
        threat = attacked.check_threat(threat, rows)
    rows = subject.rows_under(threat)
    if judge is None:
        judged = attacked.on(judging_engine)
    elif as_circuits:
        judged = read_circuit_subject(judge, X, judging_engine).target
    else:
        judged = read_judge(judge, X, judging_engine, subject)
    goal, judged_goal = (goal_for(some, y, target, len(rows)) for some in (attacked, judged))
    transfers = judge is not None or judging_engine is not engine
    random = engine.generator(seed)
    task = Task(attacked, rows, goal, threat, options, random, transfers)
    chosen = choose_method(task)

    def run(task: Task, searching: Engine, judging: Engine) -> _Outcome:
        task = replace(task, target=attacked.on(searching))
        source = choose_source(task)
        made = source.make_examples(task)
        revert = made.perturbation is None
        judgement = judge_examples(judged.on(judging), rows, made.examples, judged_goal, revert)
        return source, made, judgement

    def rehearse(searching: Engine, judging: Engine) -> None:
        run(replace(task, random=np.random.default_rng(0)), searching, judging)

    engines = fit_to_budget(rehearse, qpu_seconds, engine, judging_engine)
    if dry_run:
        return price(rehearse, *engines)
    with within_caps(rehearse, *engines):
        source, made, judgement = run(task, *engines)
        fidelity = (attacked if judged.model is None else judged).fidelity(rows, made.examples)
    return AttackResult(
        examples=subject.restore(made.examples),
        success=judgement.success,
        undecided=judgement.undecided,
        robust=judgement.right,
        labels=attacked.classes[goal.own],
        predictions=judged.classes[judgement.winners],
        margins=judgement.margins,
        margin_stds=judgement.margin_stds,
        fidelity=fidelity,
        usage=source.usage + made.tally.usage + judgement.usage,
        method=chosen.name,
        gradient=source.name,
        threat=None if threat is None else repr(threat),
        engine=engine.name,
        judge_engine=judged.engine.name,
        significant=made.tally.significant,
        perturbation=made.perturbation,
        _scores=judgement.scores,
        _rows=rows,
        _points=made.examples,
    )
