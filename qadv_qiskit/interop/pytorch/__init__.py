"""PyTorch modules, with or without quantum layers.

PyTorch is optional. Only this file may be imported before the user has passed a module.
"""

import sys
from typing import Any

from qadv_qiskit.models.model import Model


def is_module(thing: object) -> bool:
    """Whether `thing` is a `torch.nn.Module`. It cannot be, unless PyTorch is imported already."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(thing, torch.nn.Module)


class ModuleReader:
    """A module that is a `Model`: affine layers round one quantum layer."""

    def accepts(self, thing: Any) -> bool:
        return is_module(thing)

    def read(self, thing: Any) -> Model:
        from qadv_qiskit.interop.pytorch.reading import read_model

        return read_model(thing)

    def rebuild(self, thing: Any, model: Model) -> Model:
        """The `Model`, since its observables no longer split into a circuit's and a layer's."""
        return model
