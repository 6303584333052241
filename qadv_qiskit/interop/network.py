"""A model as a Qiskit Machine Learning `NeuralNetwork`."""

from __future__ import annotations

import sys
from typing import Any

from qiskit_machine_learning.neural_networks import NeuralNetwork

from qadv_qiskit.engines.base import EngineLike
from qadv_qiskit.engines.factory import as_engine
from qadv_qiskit.errors import InputError, check_count
from qadv_qiskit.interop.readers import as_model
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array


class ModelNetwork(NeuralNetwork):
    """A model for `NeuralNetworkClassifier` and `TorchConnector`.

    It gives them amplitude encoding with gradients, which `raw_feature_vector` lacks.

    Args:
        model: Its circuit, observables and encoding are used. Its weights are the default.
        engine: Gives the outputs and the gradients. By default the exact one.
        num_inputs: The width of the rows, for an amplitude-encoded model that pads them.
        input_gradients: Whether `backward` also differentiates by the inputs. By default it does
            in a program that has imported `TorchConnector`, so that earlier layers can learn.

    Raises:
        InputError: If the model does not take rows of `num_inputs` features.

    Example:
        >>> from qiskit import QuantumCircuit
        >>> ModelNetwork(Model(QuantumCircuit(1), "Z")).forward([[0, 1]], None).tolist()
        [[-1.0]]
    """

    def __init__(
        self,
        model: Any,
        *,
        engine: EngineLike = None,
        num_inputs: int | None = None,
        input_gradients: bool | None = None,
    ) -> None:
        self.model, self.engine = as_model(model), as_engine(engine)
        width = check_count("num_inputs", num_inputs or self.model.num_features)
        self.model.features.check_width(width)
        super().__init__(
            num_inputs=width,
            num_weights=len(self.model.weights),
            sparse=False,
            output_shape=len(self.model.readout),
        )
        self._gives_input_gradients = input_gradients

    @property
    def input_gradients(self) -> bool:
        """Whether `backward` also differentiates by the inputs."""
        if self._gives_input_gradients is None:
            # A connector does not say whether its input needs a gradient, or that it is there.
            return "qiskit_machine_learning.connectors" in sys.modules
        return self._gives_input_gradients

    @input_gradients.setter
    def input_gradients(self, wanted: bool) -> None:
        self._gives_input_gradients = wanted

    def model_at(self, weights: Array | None) -> Model:
        """The `Model` that this network is at these weights."""
        model = self.model.with_features(self.num_inputs, self.model.features.names)
        return model if weights is None else model.with_weights(weights)

    def _forward(self, input_data: Array | None, weights: Array | None) -> Array:
        if input_data is None:
            raise InputError("This network needs input data.")
        return self.model_at(weights).expectations(input_data, self.engine)

    def _backward(
        self, input_data: Array | None, weights: Array | None
    ) -> tuple[Array | None, Array | None]:
        model = self.model_at(weights)
        batch = model.encode(input_data)
        by_inputs = by_weights = None
        if self.input_gradients:
            by_inputs = self.engine.input_gradient(model, batch).values
        if self.num_weights:
            _, by_weights = self.engine.weight_jacobian(model, batch)
        return by_inputs, by_weights
