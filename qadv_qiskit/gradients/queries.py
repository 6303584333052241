"""Gradients and their price, as users ask for them."""

from typing import Any

from qadv_qiskit.engines.base import EngineLike
from qadv_qiskit.engines.factory import as_engine
from qadv_qiskit.engines.results import Gradient
from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.errors import InputError, check_choice
from qadv_qiskit.interop.readers import as_model
from qadv_qiskit.models.encodings import Batch
from qadv_qiskit.models.losses import LOSSES
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.samples import read_samples


def _read(model: Any, X: Any) -> tuple[Model, Batch]:
    samples = read_samples(as_model(model), X)
    if samples.model.encoding.is_mixed:
        raise InputError("Input gradients are by rows or pure states, not by density matrices.")
    return samples.model, samples.model.batch(samples.rows)


def input_gradient(model: Any, X: Any, engine: EngineLike = None) -> Gradient:
    """∂ expectations / ∂X, for X as given.

    For amplitude encoding this is 2(h − f·u)/‖x‖, with u = x/‖x‖ and h = Re(U†MU)·u.

    Args:
        model: A `Model`, or a fitted classifier, Pipeline or kernel machine.
        X: Rows as the model's own `predict` takes them.
        engine: What `load_engine` returns or takes. By default the exact engine.

    Returns:
        A `Gradient`, whose `values` and `stds` are (samples, observables, features).

    Raises:
        InputError: If the rows do not fit the model.
        BudgetError: If the work would pass the engine's cap. Nothing was sent.

    Example:
        >>> import qadv_qiskit as qa
        >>> from qiskit import QuantumCircuit
        >>> qa.input_gradient(qa.Model(QuantumCircuit(1), "Z"), [[1, 1]]).values.round(6)
        array([[[ 1., -1.]]])
    """
    core, batch = _read(model, X)
    return as_engine(engine).input_gradient(core, batch)


def loss_gradient(
    model: Any, X: Any, y: Any, engine: EngineLike = None, *, loss: str = "squared"
) -> Gradient:
    """∂ loss / ∂X for each sample.

    Args:
        model, X, engine: As for `input_gradient`.
        y: The labels.
        loss: "squared" is ½‖f − y‖², where y is +1 for `classes[0]` and −1 for `classes[1]`, or
            one-hot with several observables. "margin" is the best rival's score less the label's,
            and measures only the Pauli terms in which those two differ. "cross-entropy" is that
            of a softmax over the scores.

    Returns:
        A `Gradient`, whose `values` and `stds` are (samples, features).

    Raises:
        InputError: If the rows or labels do not fit the model.
        BudgetError: If the work would pass the engine's cap. Nothing was sent.

    Example:
        >>> import qadv_qiskit as qa
        >>> from qiskit import QuantumCircuit
        >>> qa.loss_gradient(qa.Model(QuantumCircuit(1), "Z"), [[1, 1]], [0]).values.round(6)
        array([[-1.,  1.]])
    """
    check_choice("loss", loss, LOSSES)
    core, batch = _read(model, X)
    targets = core.targets(y, len(batch))
    return as_engine(engine).input_gradient(core, batch, LOSSES[loss](core.decision), targets)


def estimate_cost(model: Any, X: Any, engine: EngineLike = None) -> Usage:
    """The cost of `input_gradient`, without running it.

    Args:
        model, X, engine: As for `input_gradient`.

    Returns:
        The `Usage` that it would have. With `quality=` set on the engine, that of the first round.

    Raises:
        InputError: If the rows do not fit the model.

    Example:
        >>> import qadv_qiskit as qa
        >>> from qiskit import QuantumCircuit
        >>> aer = qa.load_engine("aer", gradient="echo", shots=100)
        >>> qa.estimate_cost(qa.Model(QuantumCircuit(1), "Z"), [[1, 1]], aer).shots
        100
    """
    core, batch = _read(model, X)
    return as_engine(engine).price(core, batch, "jacobian")
