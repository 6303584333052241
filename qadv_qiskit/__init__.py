"""Attack, certify and harden quantum classifiers with Qiskit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from qadv_qiskit.attacks.attack import attack
    from qadv_qiskit.certificates.certify import certify
    from qadv_qiskit.classifier import QuantumClassifier
    from qadv_qiskit.data.datasets import load_dataset
    from qadv_qiskit.engines.factory import load_engine
    from qadv_qiskit.engines.queries import estimate_cost, input_gradient, loss_gradient
    from qadv_qiskit.errors import QadvError
    from qadv_qiskit.gradients.kappa import kappa_circuit
    from qadv_qiskit.hardening import harden
    from qadv_qiskit.model.model import Model
    from qadv_qiskit.reports.audit import audit
    from qadv_qiskit.results import Usage
    from qadv_qiskit.storage import load, save
    from qadv_qiskit.sweeps import sweep
    from qadv_qiskit.threats import L2, Fidelity, Linf

# Names load on first use, so that `qadv --help` does not wait for Qiskit.
_HOMES = {
    "Fidelity": "threats",
    "L2": "threats",
    "Linf": "threats",
    "Model": "model.model",
    "QadvError": "errors",
    "QuantumClassifier": "classifier",
    "Usage": "results",
    "attack": "attacks.attack",
    "audit": "reports.audit",
    "certify": "certificates.certify",
    "estimate_cost": "engines.queries",
    "harden": "hardening",
    "input_gradient": "engines.queries",
    "kappa_circuit": "gradients.kappa",
    "load": "storage",
    "load_dataset": "data.datasets",
    "load_engine": "engines.factory",
    "loss_gradient": "engines.queries",
    "save": "storage",
    "sweep": "sweeps",
}

__all__ = [
    "L2",
    "Fidelity",
    "Linf",
    "Model",
    "QadvError",
    "QuantumClassifier",
    "Usage",
    "attack",
    "audit",
    "certify",
    "estimate_cost",
    "harden",
    "input_gradient",
    "kappa_circuit",
    "load",
    "load_dataset",
    "load_engine",
    "loss_gradient",
    "save",
    "sweep",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
