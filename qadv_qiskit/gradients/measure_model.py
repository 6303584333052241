"""Measuring a model once, and measuring outputs with their standard errors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np

from qadv_qiskit.engines.base import EngineLike
from qadv_qiskit.engines.factory import as_engine
from qadv_qiskit.engines.measured.model import MeasuredModel
from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.errors import check_count
from qadv_qiskit.interop.readers import as_model
from qadv_qiskit.models.samples import read_samples
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.search.goal import Goal


@overload
def measure_model(
    model: Any, X: Any, engine: EngineLike, *, shots: int | None = ..., dry_run: Literal[True]
) -> Usage: ...


@overload
def measure_model(
    model: Any,
    X: Any,
    engine: EngineLike,
    *,
    shots: int | None = ...,
    dry_run: Literal[False] = ...,
) -> MeasuredModel: ...


def measure_model(
    model: Any, X: Any, engine: EngineLike, *, shots: int | None = None, dry_run: bool = False
) -> MeasuredModel | Usage:
    """Measure an amplitude-encoded model on circuits once, for use with any rows at no cost.

    The outputs are uᵀAu for a matrix A = Re(U†MU), which is measured a column at a time. Device
    errors shrink it by about `usage.signal`, and it is not rescaled.

    Args:
        model: A `Model`, or a fitted classifier or Pipeline.
        X: Rows like those that it will be used on. They decide which columns get the shots.
        engine: What `load_engine` returns or takes. It must run circuits.
        shots: The total, without those that error mitigation adds. By default, as many as give
            gradients as good as the engine's shots for each row would. On a simulator that has no
            shots, that means exact values.
        dry_run: Run nothing, and return what the measurement would use.

    Returns:
        A `Model` with `matrices`, `stds`, `gradient(X)` and `usage`, which can be saved, attacked
        and certified. For a dry run, a `Usage`.

    Raises:
        InputError: If the model's data are gate parameters, the rows do not fit it, or the engine
            is the exact one.
        SizeError: Past 10 qubits, 1,024 Pauli terms, or 2²⁵ matrix entries over all terms.
        BudgetError: If the work would pass the engine's cap. Nothing was sent.

    Example:
        >>> import qadv_qiskit as qa
        >>> from qiskit import QuantumCircuit
        >>> model, X = qa.Model(QuantumCircuit(1), "Z"), [[2, 1], [1, 2]]
        >>> measured = qa.measure_model(model, X, qa.load_engine("aer", seed=0), shots=8192)
        >>> measured.predict(X).tolist(), measured.usage.shots
        ([0, 1], 8192)
    """
    if shots is not None:
        shots = check_count("shots", shots)
    samples, runner = read_samples(as_model(model), X), as_engine(engine)
    batch = samples.model.batch(samples.rows)
    if dry_run:
        return runner.measuring_price(samples.model, batch, shots)
    measured = runner.measure(samples.model, batch, shots).model
    assert isinstance(measured, MeasuredModel)
    return measured


@dataclass(frozen=True, eq=False)
class MeasuredOutputs:
    """What `measure_outputs` returns. The errors are those of shot noise, and zero without shots.

    Attributes:
        values, stds: The outputs and their standard errors, (samples, observables).
        covariance: Between the outputs, (samples, observables, observables).
        predictions: The label that each row is given, at face value.
        margins, margin_stds: The score of each row's label less that of the best rival, and its
            standard error. Where no labels were given, the label is the predicted one.
        usage: What was used, with the device, date, layout, mitigation and id of each job.
    """

    values: Array
    stds: Array
    covariance: Array
    predictions: Array
    margins: Array
    margin_stds: Array
    usage: Usage


def measure_outputs(
    model: Any, X: Any, y: Any = None, *, engine: EngineLike = None
) -> MeasuredOutputs:
    """A model's outputs and margins, with their standard errors.

    Args:
        model: As for `input_gradient`. What `measure_model` returned needs no engine, and has the
            errors that its measurement left.
        X: Rows as the model's own `predict` takes them.
        y: Their labels, if margins are to be taken from those.
        engine: What `load_engine` returns or takes. By default the exact engine.

    Returns:
        A `MeasuredOutputs`.

    Raises:
        InputError: If the rows or labels do not fit the model.
        BudgetError: If the work would pass the engine's cap. Nothing was sent.

    Example:
        >>> import qadv_qiskit as qa
        >>> from qiskit import QuantumCircuit
        >>> aer = qa.load_engine("aer", shots=10_000, seed=0)
        >>> found = qa.measure_outputs(qa.Model(QuantumCircuit(1), "Z"), [[1, 1]], engine=aer)
        >>> found.stds.round(3)
        array([[0.01]])
    """
    samples, runner = read_samples(as_model(model), X), as_engine(engine)
    core, batch = samples.model, samples.model.batch(samples.rows)
    targets = None if y is None else core.targets(y, len(batch))
    if isinstance(core, MeasuredModel) and runner.simulates:
        outputs = core.outputs(batch)
    else:
        outputs = runner.outputs(core, batch)
    winners, covariance = core.winners(outputs.values), outputs.covariance
    if covariance is None:
        covariance = np.zeros((len(batch), len(core.readout), len(core.readout)))
    deficits, errors = Goal(winners if targets is None else targets).progress(
        core.decision, outputs
    )
    return MeasuredOutputs(
        values=outputs.values,
        stds=np.sqrt(np.maximum(covariance.diagonal(axis1=1, axis2=2), 0)),
        covariance=covariance,
        predictions=core.classes[winners],
        margins=-deficits,
        margin_stds=errors,
        usage=outputs.usage,
    )
