"""A model as a Qiskit Machine Learning `NeuralNetwork`."""

from __future__ import annotations

from typing import Any

from qiskit_machine_learning.neural_networks import NeuralNetwork

from qadv_qiskit.engines.base import EngineLike
from qadv_qiskit.engines.factory import as_engine
from qadv_qiskit.errors import InputError, check_count
from qadv_qiskit.interop.readers import as_model
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array


class ModelNetwork(NeuralNetwork):
    """For `NeuralNetworkClassifier` and `TorchConnector`. It gives them amplitude encoding with
    gradients, which `raw_feature_vector` lacks.

    Args:
        model: Its circuit, observables and encoding are used. Its weights are the default.
        num_inputs: The width of the rows, for an amplitude-encoded model that pads them.
        input_gradients: Whether `backward` also differentiates by the inputs.
    """

    def __init__(
        self,
        model: Any,
        *,
        engine: EngineLike = None,
        num_inputs: int | None = None,
        input_gradients: bool = False,
    ) -> None:
        self.model, self.engine = as_model(model), as_engine(engine)
        super().__init__(
            num_inputs=check_count("num_inputs", num_inputs or self.model.num_features),
            num_weights=len(self.model.weights),
            sparse=False,
            output_shape=len(self.model.readout),
            input_gradients=input_gradients,
        )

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
        by_input = self.engine.input_gradient(model, batch).values if self.input_gradients else None
        return by_input, self.engine.weight_jacobian(model, batch)[1] if self.num_weights else None
