"""Attack, certify and harden quantum classifiers with Qiskit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from qadv_qiskit.attacks.attack import attack
    from qadv_qiskit.certificates.certify import certify
    from qadv_qiskit.circuits.noise_models import gate_noise
    from qadv_qiskit.engines.factory import load_engine
    from qadv_qiskit.engines.results import Usage
    from qadv_qiskit.errors import QadvError
    from qadv_qiskit.gradients.kappa import kappa_circuit
    from qadv_qiskit.gradients.measure_model import measure_model, measure_outputs
    from qadv_qiskit.gradients.queries import estimate_cost, input_gradient, loss_gradient
    from qadv_qiskit.io.datasets import load_dataset
    from qadv_qiskit.io.saved_models import load, save
    from qadv_qiskit.models.model import Model
    from qadv_qiskit.reports.audit import audit
    from qadv_qiskit.reports.report import load_report
    from qadv_qiskit.threats import L2, Fidelity, Linf, LocalUnitary, Threat
    from qadv_qiskit.training.classifier import QuantumClassifier
    from qadv_qiskit.training.hardening import harden
    from qadv_qiskit.training.sweeps import sweep

# Names load on first use, so that `qadv --help` does not wait for Qiskit.
_HOMES = {
    "Fidelity": "threats",
    "L2": "threats",
    "Linf": "threats",
    "LocalUnitary": "threats",
    "Model": "models.model",
    "QadvError": "errors",
    "QuantumClassifier": "training.classifier",
    "Threat": "threats",
    "Usage": "engines.results",
    "attack": "attacks.attack",
    "audit": "reports.audit",
    "certify": "certificates.certify",
    "estimate_cost": "gradients.queries",
    "gate_noise": "circuits.noise_models",
    "harden": "training.hardening",
    "input_gradient": "gradients.queries",
    "kappa_circuit": "gradients.kappa",
    "load": "io.saved_models",
    "load_dataset": "io.datasets",
    "load_report": "reports.report",
    "load_engine": "engines.factory",
    "loss_gradient": "gradients.queries",
    "measure_model": "gradients.measure_model",
    "measure_outputs": "gradients.measure_model",
    "save": "io.saved_models",
    "sweep": "training.sweeps",
}

__all__ = [
    "L2",
    "Fidelity",
    "Linf",
    "LocalUnitary",
    "Model",
    "QadvError",
    "QuantumClassifier",
    "Threat",
    "Usage",
    "attack",
    "audit",
    "certify",
    "estimate_cost",
    "gate_noise",
    "harden",
    "input_gradient",
    "kappa_circuit",
    "load",
    "load_dataset",
    "load_engine",
    "load_report",
    "loss_gradient",
    "measure_model",
    "measure_outputs",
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
