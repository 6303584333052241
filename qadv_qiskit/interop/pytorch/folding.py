"""A traced network as one `Model`.

The layers before the circuit become its preprocessing, an elementwise function goes into the gate
angles, and the layers after the circuit mix its observables.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from qiskit.circuit import ParameterVector
from torch import Tensor

from qadv_qiskit.interop.pytorch.network import Network, as_array
from qadv_qiskit.interop.pytorch.tracing import NoModel, Stage, Tracer
from qadv_qiskit.interop.symbols import Value
from qadv_qiskit.models.decisions import usual_decision
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.preprocessing import Affine
from qadv_qiskit.models.readouts import PauliSums
from qadv_qiskit.numerics.rows import Array


class _Terms(NamedTuple):
    """One traced number, as `constant` plus weights on the data and on the outputs of stages."""

    constant: float
    on_data: Array
    on_stages: dict[Stage, Array]


class _Folder:
    """Reads affine maps and formulas off the autograd graph that a `Tracer` left."""

    def __init__(self, data: Tensor, stages: list[Stage]) -> None:
        self._data, self._stages = data, stages
        self.parameters = ParameterVector("_preprocessed", 0)
        self._preprocessed: list[_Terms] = []

    def terms(self, number: Tensor) -> _Terms:
        leaves = [self._data, *(stage.outputs for stage in self._stages)]
        if number.requires_grad:
            found = torch.autograd.grad(number, leaves, retain_graph=True, materialize_grads=True)
        else:
            found = tuple(map(torch.zeros_like, leaves))
        weights = [as_array(gradient).ravel() for gradient in found]
        varying = sum(w @ as_array(leaf).ravel() for w, leaf in zip(weights, leaves, strict=True))
        on_stages = {s: w for s, w in zip(self._stages, weights[1:], strict=True) if w.any()}
        return _Terms(number.item() - varying, weights[0], on_stages)

    def angle(self, number: Tensor) -> Value:
        """An input of the circuit, as a formula in one preprocessed value."""
        terms = self.terms(number)
        if not terms.on_stages:
            if not terms.on_data.any():
                return terms.constant
            self._preprocessed.append(terms)
            self.parameters.resize(len(self._preprocessed))
            return self.parameters[-1]
        stage, weights = next(iter(terms.on_stages.items()))
        is_one_term = len(terms.on_stages) == 1 and np.count_nonzero(weights) == 1
        if stage.formula is None or not is_one_term or terms.on_data.any():
            raise NoModel(f"it has a hidden layer ({stage.name}) before the circuit")
        [index] = np.flatnonzero(weights)
        inner = self.angle(stage.inputs.flatten()[index])
        if isinstance(inner, float):
            return number.item()
        return float(weights[index]) * stage.formula(inner) + terms.constant

    def preprocessing(self) -> Affine:
        """The map from the data to the values that `angle` has used."""
        return _affine(self._preprocessed)


def _affine(rows: list[_Terms]) -> Affine:
    return Affine([terms.on_data for terms in rows], [terms.constant for terms in rows])


def _behind(model: Model, first: Affine) -> Model:
    count, width = first.matrix.shape
    does_nothing = np.array_equal(first.matrix, np.eye(width)) and not first.offset.any()
    return model.with_features(count) if does_nothing else model.behind(first)


def _with_inputs(folder: _Folder, layer: Stage, model: Model) -> Model:
    """The quantum layer's model, taking the network's own input."""
    inputs = layer.inputs.flatten().double()
    terms = [folder.terms(number) for number in inputs]
    if not any(row.on_stages for row in terms):
        return _behind(model, _affine(terms))
    if model.inputs is None:
        raise NoModel("the amplitudes are not affine in its input")

    if arrays := model.preprocessing.arrays():
        inputs = torch.tensor(arrays["matrix"]) @ inputs + torch.tensor(arrays["offset"])
    angles = dict(zip(model.inputs, map(folder.angle, inputs), strict=True))
    folded = Model(
        model.circuit.assign_parameters(angles),
        model.readout,
        weights=dict(zip(model.weight_parameters, model.weights, strict=True)),
        inputs=folder.parameters,
    )
    return _behind(folded, folder.preprocessing())


def _readout(folder: _Folder, layer: Stage, model: Model, scores: Tensor) -> PauliSums:
    """The observables whose values are the network's scores."""
    terms = [folder.terms(score) for score in scores.flatten()]
    for row in terms:
        if later := [stage.name for stage in row.on_stages if stage is not layer]:
            raise NoModel(f"it applies {later[-1]} after the circuit")
        if row.on_data.any():
            raise NoModel("its input also reaches the scores past the circuit")
    mix = np.array([row.on_stages.get(layer, np.zeros(len(model.readout))) for row in terms])
    paulis = model.readout.paulis
    bias = mix @ paulis.bias + [row.constant for row in terms]
    return PauliSums(paulis.terms, mix @ paulis.coefficients, bias, model.num_qubits)


def fold(network: Network, width: int, classes: Array) -> Model:
    """The model whose outputs are the network's scores.

    Raises:
        NoModel: With the reason, if there is none.
    """
    if not network.is_quantum:
        raise NoModel("it has no quantum layer")
    tracer = Tracer()
    # Small, so that a constant is not lost in rounding, and not zero, so that values differ.
    data = network.tensor(np.random.default_rng(0).uniform(0, 1e-3, (1, width))).requires_grad_()
    scores = network.scores(data, tracer.run_layer, tracer)
    layers = [(stage, stage.model) for stage in tracer.stages if stage.model is not None]
    if len(layers) != 1 or len(layers[0][0].inputs) != 1:
        raise NoModel("it does not run exactly one circuit for each sample")
    [(layer, model)] = layers
    folder = _Folder(data, tracer.stages)
    readout = _readout(folder, layer, model, scores)
    whole = _with_inputs(folder, layer, model)
    return whole.replace(
        readout=readout,
        decision=usual_decision(len(readout)),
        classes=classes,
        features=replace(whole.features, shape=network.shape),
    )
