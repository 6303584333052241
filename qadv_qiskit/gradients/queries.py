"""Gradients and their price, as users ask for them."""

from typing import Any

from qadv_qiskit.engines.base import EngineLike
from qadv_qiskit.engines.factory import as_engine
from qadv_qiskit.engines.results import Gradient, Usage
from qadv_qiskit.errors import check_choice
from qadv_qiskit.models.losses import LOSSES
from qadv_qiskit.models.model import as_model


def input_gradient(model: Any, X: Any, engine: EngineLike = None) -> Gradient:
    """∂ expectations / ∂X, for X as given: (samples, observables, features).

    For amplitude encoding this is 2(h − f·u)/‖x‖, with u = x/‖x‖ and h = Re(U†MU)·u.
    """
    model = as_model(model, X)
    batch = model.encode(X)
    return as_engine(engine).input_gradient(model, batch)


def loss_gradient(
    model: Any, X: Any, y: Any, engine: EngineLike = None, *, loss: str = "squared"
) -> Gradient:
    """∂ loss / ∂X for each sample: (samples, features).

    Args:
        loss: "squared" is ½‖f − y‖², where y is +1 for `classes[0]` and −1 for `classes[1]`, or
            one-hot with several observables. "margin" is the best rival's score less the label's,
            and measures only the Pauli terms in which those two differ. "cross-entropy" is that
            of a softmax over the scores.
    """
    check_choice("loss", loss, LOSSES)
    model = as_model(model, X)
    batch = model.encode(X)
    targets = model.targets(y, len(batch))
    return as_engine(engine).input_gradient(model, batch, LOSSES[loss], targets)


def estimate_cost(model: Any, X: Any, engine: EngineLike = None) -> Usage:
    """The `Usage` that `input_gradient` would have, without running it.

    With `quality=` set on the engine, this is the first round.
    """
    model = as_model(model, X)
    batch = model.encode(X)
    return as_engine(engine).price(model, batch, "jacobian")
