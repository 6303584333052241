"""A private copy of a user's module, whose quantum layers hand their work to this package."""

from __future__ import annotations

import copy
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from qadv_qiskit.errors import InputError
from qadv_qiskit.interop.machine_learning import read_network
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array

# Gives a quantum layer's outputs, (rows, observables), for its inputs, (rows, features).
LayerRunner = Callable[[Model, Tensor], Tensor]
_runner: ContextVar[LayerRunner] = ContextVar("runner")


def as_array(tensor: Tensor) -> Array:
    """A copy in double precision."""
    return tensor.detach().numpy().astype(float)


def _loaded_class(module: str, name: str) -> tuple[Any, ...]:
    """A library's class, for `isinstance`. None of its objects exists unless it is imported."""
    return (getattr(sys.modules[module], name),) if module in sys.modules else ()


def _connector_class() -> tuple[Any, ...]:
    return _loaded_class("qiskit_machine_learning.connectors", "TorchConnector")


def _quantum_classes() -> tuple[Any, ...]:
    return _connector_class() + _loaded_class("pennylane.qnn.torch", "TorchLayer")


def _connector_forward(connector: Any) -> Callable[[Tensor], Tensor]:
    """What stands in for the `forward` of Qiskit Machine Learning's `TorchConnector`."""
    model = read_network(connector.neural_network, connector.weight)
    output_shape = connector.neural_network.output_shape

    def forward(input_data: Tensor) -> Tensor:
        with torch.enable_grad():
            outputs = _runner.get()(model, input_data.reshape(-1, input_data.shape[-1]))
            return outputs.reshape(*input_data.shape[:-1], *output_shape)

    return forward


def _qnode_forward(layer: Any) -> Callable[[Tensor], Tensor]:
    """What stands in for the `forward` of PennyLane's `TorchLayer`."""
    from qadv_qiskit.interop.pennylane.reader import read_torch_layer

    model_for = cache(lambda width: read_torch_layer(layer, width))

    def forward(inputs: Tensor) -> Tensor:
        with torch.enable_grad():
            rows = inputs.reshape(-1, inputs.shape[-1])
            model, output_shape = model_for(inputs.shape[-1])
            return _runner.get()(model, rows).reshape(*inputs.shape[:-1], *output_shape)

    return forward


def _private_copy(module: nn.Module) -> nn.Module:
    """A copy for inference on the CPU. The Estimators and devices in it are not copied, or used."""
    shared: dict[int, Any] = {}
    for part in module.modules():
        if isinstance(part, _quantum_classes()):
            backend = part.neural_network if isinstance(part, _connector_class()) else part.qnode
            shared[id(backend)] = backend
        for value in vars(part).values():
            if isinstance(value, Tensor) and not value.is_leaf:  # which PyTorch will not copy
                shared[id(value)] = value.detach().clone()
    try:
        return copy.deepcopy(module, shared).cpu().eval().requires_grad_(False)
    except (TypeError, RuntimeError) as error:
        raise InputError(f"The module must be one that copy.deepcopy can copy: {error}") from error


class _WatchesLastActivation(TorchFunctionMode):
    """Notes the last softmax or sigmoid, and keeps gradients flowing through `torch.no_grad()`."""

    logits: Tensor | None = None
    probabilities: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "_set_grad_enabled":
            return func(True)
        result = func(*args, **kwargs)
        if name in ("softmax", "log_softmax", "sigmoid") and args:
            axis = args[1] if len(args) > 1 else kwargs.get("dim")
            if name == "sigmoid" or (result.dim() == 2 and axis in (None, 1, -1)):
                self.logits, self.probabilities = args[0], result
        return result

    def undo(self, outputs: Tensor) -> Tensor:
        """The outputs from before that function, if it is what made them."""
        if self.logits is None or self.probabilities is None:
            return outputs
        made_them = torch.equal(outputs.flatten(), self.probabilities.flatten())
        return self.logits.reshape(outputs.shape) if made_them else outputs


class Network:
    """A module in evaluation mode, as a function from flat rows to class scores.

    Attributes:
        name: Of the module's class.
        shape: Of one sample.
        is_quantum: Whether it has quantum layers.
    """

    def __init__(self, module: nn.Module) -> None:
        self._module, self.name = _private_copy(module), type(module).__name__
        self.shape: tuple[int, ...] = (-1,)
        numbers = [*self._module.parameters(), *self._module.buffers()]
        self._dtype = next((n.dtype for n in numbers if n.is_floating_point()), torch.float32)
        self._layers = [m for m in self._module.modules() if isinstance(m, _quantum_classes())]
        self.is_quantum = bool(self._layers)
        for layer in self._layers:
            if type(layer).forward not in [kind.forward for kind in _quantum_classes()]:
                raise InputError(
                    f"{type(layer).__name__} overrides the forward of a quantum layer. Hold the "
                    "layer as an attribute of a module instead."
                )
            is_connector = isinstance(layer, _connector_class())
            layer.forward = _connector_forward(layer) if is_connector else _qnode_forward(layer)

    def tensor(self, rows: Array) -> Tensor:
        """Rows in the module's precision."""
        return torch.tensor(rows, dtype=self._dtype)

    def scores(
        self, rows: Tensor, runner: LayerRunner, watcher: AbstractContextManager[Any] | None = None
    ) -> Tensor:
        """The outputs, (rows, scores), from before any final softmax or sigmoid.

        That function changes no prediction, and where it saturates it hides the gradient.

        Args:
            watcher: A mode of PyTorch that is on while the module runs.
        """
        activation, token = _WatchesLastActivation(), _runner.set(runner)
        try:
            with torch.enable_grad():
                samples = rows.reshape(len(rows), *self.shape).clone()
                with watcher or nullcontext(), activation:
                    outputs = self._module(samples)
                if not isinstance(outputs, Tensor):
                    raise InputError(
                        f"{self.name} must return a tensor of class scores, got "
                        f"{type(outputs).__name__}."
                    )
                return activation.undo(outputs).reshape(len(rows), -1)
        finally:
            _runner.reset(token)

    @contextmanager
    def refusing_other_layers(self) -> Iterator[None]:
        """Refuse to call a quantum layer that was not replaced, whose device may be paid for."""
        thread = threading.current_thread()

        def check(module: nn.Module, inputs: Any) -> None:
            is_other = isinstance(module, _quantum_classes()) and module not in self._layers
            if is_other and threading.current_thread() is thread:
                raise InputError(
                    f"{self.name} calls a {type(module).__name__} that is not one of its "
                    "submodules. Hold it as an attribute, or in an nn.ModuleList."
                )

        with nn.modules.module.register_module_forward_pre_hook(check):
            yield
