"""Following one sample through a network, to find whether the network is a `Model`.

Every PyTorch function that touches the data is seen by name. Affine ones run as they are. After
any other, the result is cut from the graph and starts a new `Stage`. So each value is affine in the
stages before it by construction, and autograd gives the coefficients. Probing alone would not do,
since a ReLU network looks affine near almost every point.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from qiskit.circuit import ParameterExpression
from torch import Tensor
from torch.overrides import TorchFunctionMode

from qadv_qiskit.interop.pytorch.target import without_circuits
from qadv_qiskit.interop.symbols import ELEMENTWISE
from qadv_qiskit.models.model import Model

_QUERIES = {"size", "dim", "ndimension", "numel", "len", "get", "is_floating_point"}
_AFFINE = {
    *("add", "radd", "iadd", "sub", "rsub", "isub", "subtract", "neg", "sum", "mean"),
    *("view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "permute", "transpose"),
    *("t", "get", "contiguous", "clone", "float", "double", "cpu", "to", "type", "type_as"),
    *("getitem", "cat", "concat", "stack", "hstack", "column_stack", "split", "chunk", "unbind"),
    *("repeat", "tile", "expand", "flip", "roll", "pad", "interpolate"),
    *("avg_pool1d", "avg_pool2d", "adaptive_avg_pool1d", "adaptive_avg_pool2d"),
}
_PRODUCTS = {"mul", "rmul", "imul", "multiply", "matmul", "rmatmul", "mm", "linear", "einsum"}
# Affine in the first argument, if no other depends on the data and the layer is not training.
_AFFINE_IN_FIRST = {
    *("div", "divide", "truediv", "itruediv", "idiv", "conv1d", "conv2d"),
    *("batch_norm", "dropout", "dropout1d", "dropout2d"),
}
_FINAL = {"softmax", "log_softmax"}


class NoModel(Exception):
    """Why a network is not a `Model`, as a clause that can follow "since"."""


@dataclass(frozen=True, eq=False)
class Stage:
    """A step that is not affine.

    Attributes:
        inputs: Affine in the data and in the outputs of earlier stages.
        outputs: A new leaf of the autograd graph.
        formula: What the step does to each element, if a gate angle can do the same.
        model: The circuit, if the step is a quantum layer.
    """

    name: str
    inputs: Tensor
    outputs: Tensor
    formula: Callable[[ParameterExpression], ParameterExpression] | None = None
    model: Model | None = None


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)


def _is_affine(name: str, data: list[Tensor], args: Any, kwargs: dict[str, Any]) -> bool:
    if name in _AFFINE:
        return True
    if name in _PRODUCTS:
        return len(data) == 1
    only_first = len(data) == 1 and bool(args) and data[0] is args[0]
    varies = kwargs.get("training") or kwargs.get("rounding_mode") or any(a is True for a in args)
    return name in _AFFINE_IN_FIRST and only_first and not varies


class Tracer(TorchFunctionMode):
    """Records the stages of a network. Only what depends on the data requires gradients."""

    def __init__(self) -> None:
        super().__init__()
        self.stages: list[Stage] = []
        self._paused = False

    def _cut(self, name: str, inputs: Tensor, outputs: Tensor, **what: Any) -> Tensor:
        leaf = outputs.detach().clone().requires_grad_()
        self.stages.append(Stage(name, inputs.clone(), leaf, **what))
        return leaf.clone()

    def run_layer(self, model: Model, inputs: Tensor) -> Tensor:
        """The `LayerRunner` that records a quantum layer."""
        self._paused = True
        try:
            outputs = without_circuits(model, inputs).nan_to_num()
            return self._cut("a quantum layer", inputs, outputs, model=model)
        finally:
            self._paused = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", "").strip("_"), kwargs or {}
        data = [tensor for tensor in _tensors([*args, *kwargs.values()]) if tensor.requires_grad]
        if self._paused or not data:
            return func(*args, **kwargs)

        if name in _QUERIES or _is_affine(name, data, args, kwargs):
            result = func(*args, **kwargs)
            kept = [t.requires_grad and t.element_size() >= 4 for t in _tensors(result)]
            if all(kept):
                return result
            raise NoModel(f"it rounds or detaches its data, in {name}")

        formula = ELEMENTWISE.get(name)
        if name == "pow" and len(args) == 2 and isinstance(args[1], int | float):
            formula = lambda x: x ** args[1]  # noqa: E731
        if (formula is None and name not in _FINAL) or len(data) > 1 or not args:
            raise NoModel(f"it applies {name}, which is not affine")
        scratch = args[0].detach().clone()
        computed = func(scratch, *args[1:], **kwargs)
        result = self._cut(name, args[0], computed.nan_to_num(0, 0, 0), formula=formula)
        return args[0].copy_(result) if computed is scratch else result  # as in relu(inplace=True)
