"""Reading a user's module: as a `Model` where it is one, and else as a network to attack."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import nn

from qadv_qiskit.engines.base import Engine
from qadv_qiskit.engines.exact.simulators import can_simulate
from qadv_qiskit.engines.factory import EXACT
from qadv_qiskit.errors import InputError, QadvError
from qadv_qiskit.interop.pytorch.folding import fold
from qadv_qiskit.interop.pytorch.network import Network
from qadv_qiskit.interop.pytorch.target import NetworkTarget, without_circuits
from qadv_qiskit.interop.pytorch.tracing import NoModel
from qadv_qiskit.models.features import Features
from qadv_qiskit.models.labels import check_classes
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array, as_rows, detached, refuse_complex
from qadv_qiskit.search.target import ModelTarget, Target

_CHECKED_ROWS = 8
_TOLERANCE = 1e-4  # of the scores' size: modules compute in single precision


def _count_scores(network: Network, rows: Array) -> int:
    """How many scores the network gives a row. No circuit runs."""
    try:
        with network.refusing_other_layers():
            return network.scores(network.tensor(rows[:2]), without_circuits).shape[1]
    except QadvError:
        raise
    except Exception as error:  # the user's forward may raise anything
        raise InputError(
            f"{network.name} does not take samples of shape {network.shape}: {error}"
        ) from error


def _classes(module: nn.Module, num_scores: int) -> Array:
    """The label of each score. A single score is the logit of the second label, as in PyTorch."""
    classes = check_classes(getattr(module, "classes_", None), max(2, num_scores))
    return classes[::-1] if num_scores == 1 else classes


def _checked_model(network: Network, unfolded: NetworkTarget, rows: Array) -> Model:
    """The folded network, if it gives the network's scores on some rows."""
    try:
        with torch.enable_grad():
            model = fold(network, rows.shape[1], unfolded.classes)
    except (RuntimeError, ValueError, IndexError) as error:
        raise NoModel(f"it cannot be traced on one sample ({error})") from error
    if not can_simulate(model):
        raise NoModel("its circuit is too wide to check against it")
    # The largest rows are where an exponential inside tanh or sigmoid would overflow.
    rows = rows[np.argsort(-np.abs(rows).max(axis=1))[:_CHECKED_ROWS]]
    rows = rows[~unfolded.undefined(rows)]
    if not len(rows) or model.undefined(rows).any():
        raise NoModel("its gate angles are not finite on these rows")
    found = EXACT.input_gradient(model, model.batch(rows))
    if not np.isfinite(found.values).all():
        raise NoModel("its gate angles have no finite derivative on these rows")
    error_sizes = np.abs(model.expectations(rows) - unfolded.outputs(rows).values)
    if not (error_sizes <= _TOLERANCE * model.readout.scale).all():
        raise NoModel("its scores differ from those of its traced layers")
    return model


def _read(module: nn.Module, network: Network, rows: Array) -> Target:
    num_scores = _count_scores(network, rows)
    features = Features(rows.shape[1], shape=network.shape)
    unfolded = NetworkTarget(network, features, _classes(module, num_scores), num_scores)
    try:
        return ModelTarget(_checked_model(network, unfolded, rows), EXACT)
    except NoModel as reason:
        unfolded.why_no_model = str(reason)
        return unfolded


def _plain_width(module: nn.Module, network: Network) -> int | None:
    """The width of the module's flat rows, if it is that of the input of one of its layers."""
    for part in module.modules():
        quantum_inputs = getattr(getattr(part, "neural_network", None), "num_inputs", None)
        if width := getattr(part, "in_features", quantum_inputs):
            network.shape = (width,)
            with suppress(InputError):
                _count_scores(network, np.ones((2, width)))
                return width
    return None


def read_module(module: nn.Module, X: Any, engine: Engine) -> tuple[Target, Array, tuple[int, ...]]:
    """The module on an engine, X as flat rows, and the shape of one sample in X."""
    samples = np.asarray(detached(X))
    rows = as_rows(samples.reshape(len(samples), -1) if samples.ndim > 2 else samples)
    refuse_complex(rows, "a PyTorch module")
    network = Network(module)
    network.shape = samples.shape[1:] if samples.ndim > 2 else rows.shape[1:]
    try:
        return _read(module, network, rows).on(engine), rows, network.shape
    except InputError:
        if width := _plain_width(module, network):
            Features(width).check_width(rows.shape[1])  # which is the clearer error
        raise


def read_model(module: nn.Module) -> Model:
    """The `Model` for a module whose samples are flat rows, where no data are at hand."""
    network = Network(module)
    cause = "the shape of its input is not plain from its layers"
    if width := _plain_width(module, network):
        target = _read(module, network, np.random.default_rng(0).random((_CHECKED_ROWS, width)))
        if target.model is not None:
            return target.model
        cause = target.why_no_model
    raise InputError(
        f"This {network.name} cannot be read as a Model, since {cause}. attack and audit take it "
        "as it is."
    )
