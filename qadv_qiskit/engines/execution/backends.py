"""Building the executor for a profile, a Qiskit backend or an Estimator."""

from __future__ import annotations

from functools import partial
from typing import Any

from qiskit.primitives import BackendEstimatorV2, StatevectorEstimator
from qiskit.providers import BackendV2

from qadv_qiskit.engines.execution.account import Account
from qadv_qiskit.engines.execution.budget import Budget, LedgerBudget
from qadv_qiskit.engines.execution.device import Device
from qadv_qiskit.engines.execution.executor import Executor
from qadv_qiskit.engines.execution.journal import Journal, default_path
from qadv_qiskit.engines.execution.local import (
    AerRunner,
    FakeDeviceRunner,
    ForeignRunner,
    aer_simulator,
)
from qadv_qiskit.engines.execution.noise import (
    CalibratedNoise,
    ModelNoise,
    UnknownNoise,
    noise_model_of,
)
from qadv_qiskit.engines.execution.placement import LeastBusy, Placement
from qadv_qiskit.engines.execution.profiles import Profile
from qadv_qiskit.engines.execution.recording import JournalRecorder, Recorder
from qadv_qiskit.engines.execution.resampling import ResamplingRunner
from qadv_qiskit.engines.execution.runner import Runner
from qadv_qiskit.engines.execution.runtime import RuntimeOptions
from qadv_qiskit.engines.execution.service import ServiceRunner
from qadv_qiskit.engines.execution.sources import (
    backend_of,
    is_aer,
    is_runtime_estimator,
    is_simulator,
    own_options,
)
from qadv_qiskit.errors import InputError, suggestion
from qadv_qiskit.files import PathLike

# Aer ignores bound values in controlled rotations, and Runtime takes no parameterised RY.
_EXACT_BASIS = ("rx", "ry", "rz", "u", "h", "x", "cx", "cz")
_SAMPLED_BASIS = ("rz", "sx", "x", "cx", "cz")
# Otherwise Aer copies the whole circuit for each row, and runs the copies one at a time.
_AER_DEFAULTS = {"runtime_parameter_bind_enable": True, "max_parallel_experiments": 0}
_DEFAULT_REP_DELAY = 250e-6


def fake_backend(name: str) -> BackendV2:
    """One of the fake devices of qiskit-ibm-runtime, such as "fake_boston"."""
    from qiskit_ibm_runtime import fake_provider

    kinds = {getattr(kind, "backend_name", None): kind for kind in vars(fake_provider).values()}
    if name not in kinds:
        names = sorted(known for known in kinds if isinstance(known, str))
        raise InputError(f"There is no fake device {name!r}. {suggestion(name, names)}")
    return kinds[name]()


def _device(backend: BackendV2, profile: Profile) -> Device:
    rep_delay = None
    if not is_simulator(backend):
        configuration = backend.configuration() if hasattr(backend, "configuration") else None
        rep_delay = getattr(configuration, "default_rep_delay", None) or _DEFAULT_REP_DELAY
    noise_model = noise_model_of(backend) if is_simulator(backend) else None
    return Device(
        backend.name,
        target=backend.target,
        noise=noise_model or CalibratedNoise(backend),
        compact=profile.kind == "fake",
        rep_delay=rep_delay,
        optimization_level=profile.optimization_level,
        layout=profile.layout,
    )


def _noisy_basis(noise: ModelNoise) -> list[str]:
    """Errors hang on gate names, so circuits must be written in the gates that carry them."""
    entanglers = noise.gates & {"cx", "cz", "ecr"} or {"cx"}
    basis = ["rz", "sx", "x", *sorted(entanglers)]
    unused = noise.gates - {*basis, "measure", "id", "reset", "delay"}
    if unused and "sx" not in noise.gates:
        raise InputError(
            f"The noise model has errors on {sorted(unused)}, which would never be applied. "
            "Circuits are written in rz, sx, x and one of cx, cz and ecr."
        )
    return basis


def _all_to_all_device(name: str, profile: Profile, noise: ModelNoise | None = None) -> Device:
    basis = _EXACT_BASIS if profile.shots is None else _SAMPLED_BASIS
    return Device(
        name,
        basis=basis if noise is None else _noisy_basis(noise),
        noise=noise,
        optimization_level=profile.optimization_level,
        layout=profile.layout,
    )


def _local_runner(
    profile: Profile, source: Any, options: RuntimeOptions | None, seed: int | None
) -> Runner:
    backend = backend_of(source)
    if profile.kind == "fake":
        device = _device(backend or fake_backend(profile.device or ""), profile)
        aer_simulator(profile.options)  # so that wrong options are refused now
        fake = FakeDeviceRunner(device, profile.options, options, seed, profile.progress)
        return ResamplingRunner(fake, seed, profile.progress)
    if profile.kind == "aer":
        simulator = backend or aer_simulator(_AER_DEFAULTS | profile.options)
        device = _all_to_all_device("aer", profile, noise_model_of(simulator))
        aer = AerRunner(device, simulator, options, seed, profile.progress)
        # With no shots of its own, it is asked for some only by `measure_model`.
        return aer if profile.shots else ResamplingRunner(aer, seed, profile.progress)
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
        device = _all_to_all_device(type(source).__name__, profile)
        if type(source) is not StatevectorEstimator:
            device.noise = UnknownNoise()
        return ForeignRunner(device, source, seed, profile.progress, reseed=False)
    device = _device(backend, profile)
    if profile.shots is not None:
        estimator = BackendEstimatorV2(backend=backend)
        return ForeignRunner(device, estimator, seed, profile.progress, is_simulator(backend))
    if not is_aer(backend):
        raise InputError(f"{backend.name} needs shots.")
    return AerRunner(device, backend, None, seed, profile.progress)


def _placement(profile: Profile, source: Any, journal: Journal, budget: LedgerBudget) -> Placement:
    backend, describe = backend_of(source), partial(_device, profile=profile)
    service = backend.service if backend else None
    account = Account(profile.account, profile.instance, profile.rate_limit_wait, service)
    if backend is None and profile.device is None:
        return LeastBusy(account, describe, journal, budget.ledger)
    return Placement(account, describe, backend or account.backend(profile.device))


def _job_settings(
    runner: Runner, profile: Profile, options: RuntimeOptions | None, seed: int | None
) -> str:
    """Everything, beside its circuits and values, that makes one job differ from another.

    Stored journals depend on this text, so a new setting appears only when it is not the default.
    """
    device, settings = runner.device, [runner.origin.selector, profile.layout, seed, options]
    if profile.optimization_level != Profile.model_fields["optimization_level"].default:
        settings.append(f"optimization_level={profile.optimization_level}")
    if device.real and device.target is not None and "rzz" in device.target.operation_names:
        settings.append("fractional gates")
    if device.noisy and not device.real:  # a real device's errors drift, and it is still the same
        settings.append(device.noise.digest())
    return " ".join(map(str, settings))


def build_executor(
    profile: Profile,
    source: Any,
    seed: int | None,
    journal: PathLike | bool | None,
    shared_cap: str | None = None,
) -> Executor:
    """The executor for a profile and, if the user gave one, a backend or an Estimator.

    Args:
        shared_cap: The name under which the run's engines share the cap; None if it is not shared.
    """
    on_service, cap = profile.kind == "ibm", profile.max_qpu_seconds
    options = None
    if profile.shots is not None and profile.kind != "other":
        options = RuntimeOptions(profile, own_options(source))
    if not (on_service or journal):
        runner = _local_runner(profile, source, options, seed)
        budget = Budget() if cap is None else LedgerBudget(cap, shared_cap, resumable=False)
        return Executor(Recorder(runner, budget), profile)

    budget = LedgerBudget(cap, shared_cap, resumable=True)
    if journal is None or journal is True:
        journal = default_path()
    # With journal=False, jobs on the service are still tracked until this run ends.
    record = Journal(journal or budget.ledger.folder / "journal.sqlite")
    if on_service:
        assert options is not None
        placement = _placement(profile, source, record, budget)
        mode = source.mode if is_runtime_estimator(source) else None
        runner = ServiceRunner(placement, options, record, budget, profile, mode)
    else:
        runner = _local_runner(profile, source, options, seed)
    settings = _job_settings(runner, profile, options, seed)
    return Executor(JournalRecorder(runner, budget, record, settings), profile)
