"""Building the executor for a profile, a Qiskit backend or an Estimator."""

from __future__ import annotations

from typing import Any

from qiskit.primitives import BackendEstimatorV2, BaseEstimatorV2, StatevectorEstimator
from qiskit.providers import BackendV2

from qadv_qiskit.engines.execution.account import Account
from qadv_qiskit.engines.execution.device import Device
from qadv_qiskit.engines.execution.executor import Executor
from qadv_qiskit.engines.execution.journal import Journal, Origin, default_path
from qadv_qiskit.engines.execution.local import AerRunner, ForeignRunner, Runner, aer_simulator
from qadv_qiskit.engines.execution.profiles import DEFAULT_CAP, DEFAULT_SHOTS, Profile
from qadv_qiskit.engines.execution.runtime import RuntimeOptions
from qadv_qiskit.engines.execution.service import ServiceRunner
from qadv_qiskit.errors import InputError, InputTypeError, suggestion
from qadv_qiskit.files import PathLike

# Aer ignores bound values in controlled rotations, and Runtime takes no parameterised RY.
_EXACT_BASIS = ("rx", "ry", "rz", "u", "h", "x", "cx", "cz")
_SAMPLED_BASIS = ("rz", "sx", "x", "cx", "cz")
# Otherwise Aer copies the whole circuit for each row, and runs the copies one at a time.
_AER_DEFAULTS = {"runtime_parameter_bind_enable": True, "max_parallel_experiments": 0}
_DEFAULT_REP_DELAY = 250e-6
LEAST_BUSY = "least-busy"


def _is_a(thing: Any, *names: str) -> bool:
    """`isinstance` by qualified prefix and class name, so that nothing need be imported."""
    kinds = {f"{c.__module__.partition('.')[0]}.{c.__name__}" for c in type(thing).__mro__}
    return not kinds.isdisjoint(names)


def _is_runtime_estimator(thing: Any) -> bool:
    return isinstance(thing, BaseEstimatorV2) and callable(getattr(thing, "backend", None))


def _is_plain_aer(backend: Any) -> bool:
    return _is_a(backend, "qiskit_aer.AerSimulator") and backend.coupling_map is None


def _is_simulator(backend: Any) -> bool:
    return _is_a(backend, "qiskit_aer.AerBackend", "qiskit.BasicSimulator")


def _backend_of(source: Any) -> Any:
    """The backend that `source` is or runs on; None for an Estimator that has none."""
    if _is_runtime_estimator(source):
        return source.backend()
    if _is_a(source, "qiskit_aer.EstimatorV2"):
        return source._backend  # it has no public name
    return source if isinstance(source, BackendV2) else getattr(source, "backend", None)


def settings_for(source: Any) -> dict[str, Any]:
    """The profile settings that a backend or an Estimator implies."""
    if not isinstance(source, BackendV2 | BaseEstimatorV2):
        raise InputTypeError(
            "An engine is made from a profile name, a Qiskit backend or a V2 Estimator, "
            f"got {type(source).__name__}."
        )
    backend = _backend_of(source)
    settings: dict[str, Any] = {"kind": "other", "shots": DEFAULT_SHOTS}
    if _is_a(backend, "qiskit_ibm_runtime.IBMBackend"):
        settings["kind"] = "ibm"
    elif _is_a(backend, "qiskit_ibm_runtime.FakeBackendV2", "qiskit.GenericBackendV2"):
        settings["kind"] = "fake"
    elif _is_plain_aer(backend):
        settings["kind"] = "aer"
    elif backend is not None and not _is_simulator(backend):
        settings["max_qpu_seconds"] = DEFAULT_CAP
    if _is_runtime_estimator(source):
        options = source.options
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


def fake_backend(name: str) -> Any:
    """One of the fake devices of qiskit-ibm-runtime, such as "fake_boston"."""
    from qiskit_ibm_runtime import fake_provider

    kinds = {getattr(kind, "backend_name", None): kind for kind in vars(fake_provider).values()}
    if name not in kinds:
        names = sorted(known for known in kinds if isinstance(known, str))
        raise InputError(f"There is no fake device {name!r}. {suggestion(name, names)}")
    return kinds[name]()


def _device(backend: Any, profile: Profile) -> Device:
    rep_delay = None
    if not _is_simulator(backend):
        configuration = backend.configuration() if hasattr(backend, "configuration") else None
        rep_delay = getattr(configuration, "default_rep_delay", None) or _DEFAULT_REP_DELAY
    return Device(
        backend.name,
        target=backend.target,
        compact=profile.kind == "fake",
        rep_delay=rep_delay,
        optimization_level=profile.optimization_level,
        layout=profile.layout,
    )


def _noisy_basis(noise: Any) -> list[str]:
    """Errors hang on gate names, so circuits must be written in the gates that carry them."""
    noisy, pairs = set(noise.noise_instructions), {"cx", "cz", "ecr"}
    basis = ["rz", "sx", "x", *sorted(noisy & pairs or {"cx"})]
    if (unused := noisy - {*basis, "measure", "id", "reset", "delay"}) and "sx" not in noisy:
        raise InputError(
            f"The noise model has errors on {sorted(unused)}, which would never be applied. "
            "Circuits are written in rz, sx, x and one of cx, cz and ecr."
        )
    return basis


def _ideal_device(name: str, profile: Profile, noise: Any = None) -> Device:
    basis = list(_EXACT_BASIS if profile.shots is None else _SAMPLED_BASIS)
    if noise is not None and not noise.is_ideal():
        if profile.shots is None:
            raise InputError("A simulator with a noise model needs shots.")
        basis = _noisy_basis(noise)
    return Device(
        name, basis=basis, optimization_level=profile.optimization_level, layout=profile.layout
    )


def _local(
    profile: Profile, source: Any, options: RuntimeOptions | None, seed: int | None
) -> tuple[Device, Runner]:
    backend = _backend_of(source)
    if profile.kind == "fake":
        device = _device(backend or fake_backend(profile.device or ""), profile)
        aer_simulator(profile.options)
        return device, AerRunner(device, profile.options, options, seed, profile.progress)
    if profile.kind == "aer":
        simulator = backend or aer_simulator(_AER_DEFAULTS | profile.options)
        device = _ideal_device("aer", profile, simulator.options.noise_model)
        return device, AerRunner(device, simulator, options, seed, profile.progress)
    if source is None:
        raise InputError("A profile's kind must be exact, aer, fake or ibm.")
    if profile.resilience or profile.dynamical_decoupling:
        raise InputError("resilience and dynamical_decoupling need Aer, a fake or an IBM device.")
    if backend is None:
        if isinstance(source, StatevectorEstimator) and profile.shots is not None:
            raise InputError(
                "StatevectorEstimator takes no shots; it only adds Gaussian noise. "
                'For real shots use load_engine("aer", shots=...).'
            )
        device = _ideal_device(type(source).__name__, profile)
        return device, ForeignRunner(source, seed, profile.progress, reseed=False)
    if profile.shots is None:
        raise InputError(f"{backend.name} needs shots.")
    estimator, reseed = BackendEstimatorV2(backend=backend), _is_simulator(backend)
    return _device(backend, profile), ForeignRunner(estimator, seed, profile.progress, reseed)


def build_executor(
    profile: Profile, source: Any, seed: int | None, journal: PathLike | bool | None
) -> Executor:
    """The executor for a profile and, if the user gave one, a backend or an Estimator."""
    if journal is None:
        journal = profile.kind == "ibm"
    record = Journal(default_path() if journal is True else journal) if journal else None
    options = None
    if profile.shots is not None and profile.kind != "other":
        own = hasattr(source, "finalize_options")
        options = RuntimeOptions(profile, source.options if own else None)
    settings = f"{seed} {options}"
    if profile.kind != "ibm":
        device, runner = _local(profile, source, options, seed)
        return Executor(device, runner, profile, record, settings=settings)

    assert options is not None
    record, backend = record or Journal(None), _backend_of(source)
    selector = backend.name if backend else profile.device or LEAST_BUSY
    service = backend.service if backend else None
    account = Account(profile.account, profile.instance, profile.rate_limit_wait, service)
    backend = backend or account.backend(profile.device or record.device_in_use(selector))
    device = account.call(
        f"read the calibration of {backend.name}", lambda: _device(backend, profile)
    )
    origin = Origin(selector, backend.name, profile.account, account.service.active_instance())
    mode = source.mode if _is_runtime_estimator(source) else None
    runner = ServiceRunner(account, backend, options, record, profile, mode)
    return Executor(device, runner, profile, record, origin, settings)
