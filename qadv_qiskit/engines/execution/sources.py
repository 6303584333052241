"""What a user's own backend or Estimator is, and the settings that it implies."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING, Any

from qiskit.primitives import BackendEstimatorV2, BaseEstimatorV2
from qiskit.providers import BackendV2

from qadv_qiskit.engines.execution.profiles import DEFAULT_CAP, DEFAULT_SHOTS
from qadv_qiskit.errors import InputError, InputTypeError

if TYPE_CHECKING:
    from qiskit_ibm_runtime.options_models import EstimatorOptions

# The options of the server-side Estimator that become settings of a profile.
_CARRIED_OVER = {
    "default_shots",
    "default_precision",
    "resilience_level",
    "dynamical_decoupling.enable",
}


def _is_a(thing: Any, *names: str) -> bool:
    """`isinstance` by qualified prefix and class name, so that nothing need be imported."""
    kinds = {f"{c.__module__.partition('.')[0]}.{c.__name__}" for c in type(thing).__mro__}
    return not kinds.isdisjoint(names)


def is_runtime_estimator(thing: Any) -> bool:
    """Whether this is an Estimator of Qiskit Runtime, client-side or server-side."""
    return isinstance(thing, BaseEstimatorV2) and callable(getattr(thing, "backend", None))


def is_aer(backend: Any) -> bool:
    """Whether this is an `AerSimulator`."""
    return _is_a(backend, "qiskit_aer.AerSimulator")


def is_simulator(backend: Any) -> bool:
    """Whether this is a simulator that does not pose as a device."""
    return _is_a(backend, "qiskit_aer.AerBackend", "qiskit.BasicSimulator")


def backend_of(source: Any) -> BackendV2 | None:
    """The backend that `source` is or runs on; None for an Estimator that has none."""
    if is_runtime_estimator(source):
        return source.backend()
    if _is_a(source, "qiskit_aer.EstimatorV2"):
        return source._backend  # it has no public name
    return source if isinstance(source, BackendV2) else getattr(source, "backend", None)


def _flattened(options: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for option in fields(options):
        value = getattr(options, option.name)
        if is_dataclass(value):
            yield from _flattened(value, f"{prefix}{option.name}.")
        else:
            yield prefix + option.name, value


def _refuse_server_side_options(options: Any) -> None:
    """Jobs go through the client-side Estimator, which would be given none of these."""
    defaults = dict(_flattened(type(options)()))
    dropped = [
        name
        for name, value in _flattened(options)
        if name not in _CARRIED_OVER and value != defaults.get(name)
    ]
    if dropped:
        raise InputError(
            f"The server-side Estimator is deprecated, and its options {', '.join(dropped)} "
            "would be dropped. Set them on qiskit_ibm_runtime.executor_estimator.Estimator."
        )


def own_options(source: Any) -> EstimatorOptions | None:
    """The options of a user's client-side Runtime Estimator, if `source` is one."""
    return source.options if hasattr(source, "finalize_options") else None


def settings_for(source: Any) -> dict[str, Any]:
    """The profile settings that a backend or an Estimator implies."""
    if not isinstance(source, BackendV2 | BaseEstimatorV2):
        raise InputTypeError(
            "An engine is made from a profile name, a Qiskit backend or a V2 Estimator, "
            f"got {type(source).__name__}."
        )
    backend = backend_of(source)
    settings: dict[str, Any] = {"kind": "other", "shots": DEFAULT_SHOTS}
    if _is_a(backend, "qiskit_ibm_runtime.IBMBackend"):
        settings["kind"] = "ibm"
    elif _is_a(backend, "qiskit_ibm_runtime.FakeBackendV2", "qiskit.GenericBackendV2"):
        settings["kind"] = "fake"
    elif backend is not None and is_aer(backend) and backend.coupling_map is None:
        settings["kind"] = "aer"
    elif backend is not None and not is_simulator(backend):
        settings["max_qpu_seconds"] = DEFAULT_CAP
    if is_runtime_estimator(source):
        options = source.options
        if own_options(source) is None:
            _refuse_server_side_options(options)
        shots = options.default_shots or round((options.default_precision or 1 / 64) ** -2)
        settings |= {
            "shots": shots,
            "dynamical_decoupling": bool(options.dynamical_decoupling.enable),
        }
        if options.resilience_level in (0, 1, 2):
            settings["resilience"] = options.resilience_level
    elif _is_a(source, "qiskit_aer.EstimatorV2", "qiskit.StatevectorEstimator"):
        settings["shots"] = None
    elif isinstance(source, BackendEstimatorV2):
        settings["shots"] = round(source.options.default_precision**-2)
    return settings
