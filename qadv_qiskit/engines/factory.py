"""Making engines from profile names, backends and Estimators."""

from typing import Any

from qadv_qiskit.circuits.noise_models import NoisySteps
from qadv_qiskit.engines.base import Engine, EngineLike
from qadv_qiskit.engines.exact.engine import ExactEngine
from qadv_qiskit.errors import InputError, check_count, suggestion
from qadv_qiskit.files import PathLike
from qadv_qiskit.models.model import Model

EXACT = ExactEngine()
# Real devices that were given by name or object in place of an engine. Each keeps one engine,
# so that the account is not opened anew for every call.
_implicit: dict[Any, tuple[Any, Engine]] = {}


def load_engine(
    name: Any = "exact",
    *,
    gradient: Any = ...,
    shots: Any = ...,
    seed: int | None = None,
    config: PathLike | None = None,
    journal: PathLike | bool | None = None,
    max_qpu_seconds: Any = ...,
    **settings: Any,
) -> Engine:
    """An engine. Arguments left out take their values from the profile.

    Args:
        name: A profile in `backends.toml`, a Qiskit backend or a V2 Estimator.
        gradient: "measured" (the model, once), "echo", "hadamard" or "finite-difference". "auto"
            takes the cheaper of the first two. Models whose data are gate parameters use
            "parameter-shift" in place of all but the last.
        shots: For each circuit. None gives exact values on a simulator.
        seed: For a simulator's shot noise. On a real device, another seed makes a rerun take new
            samples where it would reuse the journal's.
        config: A file of profiles, which outranks the current folder's and the packaged one.
        journal: The job journal's path; False for none. By default, real devices use the user's
            journal and simulators use none.
        max_qpu_seconds: A cap that is this engine's own; None for none. Left out, the profile's
            cap holds across all the script's engines and workers. On real devices that is 60.
        settings: Any other key of a profile, such as `device`, `resilience` or `quality`.

    Returns:
        The engine, to pass as `engine=`. Making it spends nothing.

    Raises:
        InputError: If the profile is unknown, or a setting is wrong or could not be honoured.
        ServiceError: If the IBM Quantum account or the device cannot be reached.

    Example:
        >>> import qadv_qiskit as qa
        >>> qa.load_engine("aer", shots=1024, seed=0).shots
        1024
    """
    from qadv_qiskit.engines.execution.profiles import make_profile, read_profiles

    if seed is not None:
        check_count("seed", seed, 0)
    given = {"gradient": gradient, "shots": shots, "max_qpu_seconds": max_qpu_seconds}
    settings |= {key: value for key, value in given.items() if value is not ...}
    if settings.get("gradient", "") is None:
        del settings["gradient"]
    if isinstance(name, str):
        profiles, source = read_profiles(config), None
        if name in profiles:
            base, where = profiles[name][0], f"The profile {name!r} in {profiles[name][1]}"
        elif name.startswith("fake_"):
            base, where = {"kind": "fake", "device": name}, name
        else:
            raise InputError(f"There is no engine profile {name!r}. {suggestion(name, profiles)}")
        make_profile(base | {"quality": None}, where)
    else:
        from qadv_qiskit.engines.execution.sources import settings_for

        base, source = settings_for(name), name
        name = str(getattr(source, "name", type(source).__name__))
    profile = make_profile(base | settings, "The call to load_engine")
    if profile.kind == "exact":
        return EXACT

    from qadv_qiskit.engines.execution.backends import build_executor
    from qadv_qiskit.engines.measured.engine import EstimatorEngine

    shared_cap = None
    if max_qpu_seconds is ...:
        # Backends and Estimators count with the packaged profile of their kind.
        shared_cap = name if source is None else profile.kind
    executor = build_executor(profile, source, seed, journal, shared_cap)
    return EstimatorEngine(name, profile, executor)


def as_engine(engine: EngineLike) -> Engine:
    """An engine for what a user passed as `engine=`."""
    if engine is None:
        return EXACT
    if isinstance(engine, Engine):
        return engine
    key = engine if isinstance(engine, str) else id(engine)
    if key in _implicit:
        return _implicit[key][1]
    made = load_engine(engine)
    if made.real:
        _implicit[key] = engine, made
    return made


def noisy_circuit(model: Model, noise: Any, layout: Any) -> NoisySteps:
    """The model's circuit as it runs under the arguments of `Model.with_noise`."""
    from qadv_qiskit.engines.execution.calibration import noisy_steps

    return noisy_steps(model, noise, layout)
