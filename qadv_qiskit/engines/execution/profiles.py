"""Engine profiles: finding, reading and checking `backends.toml`."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from qadv_qiskit.engines.execution.limits import MAX_JOB_EXECUTIONS, MAX_JOB_SECONDS
from qadv_qiskit.errors import FileError, InputError, check_choice, suggestion
from qadv_qiskit.files import PathLike, read_bytes

FILE_NAME = "backends.toml"
DEFAULT_SHOTS = 4096
DEFAULT_CAP = 60.0
GRADIENTS = ("auto", "measured", "echo", "hadamard", "finite-difference", "parameter-shift")
_SECRET = re.compile("token|api.?key|password|secret", re.IGNORECASE)
_ONLY_FOR = {
    "account": {"ibm"},
    "instance": {"ibm"},
    "options": {"aer", "fake"},
    "device": {"fake", "ibm"},
}
Share = Annotated[float, Field(gt=0, lt=1)]


class Profile(BaseModel):
    """The settings of one engine. docs/ibm.md describes each."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: Literal["exact", "aer", "fake", "ibm", "other"]
    device: str | None = None
    account: str | None = None
    instance: str | None = None
    options: dict[str, Any] = {}
    gradient: str = "auto"
    step: Share | None = None
    shots: PositiveInt | None = None
    quality: Share | None = None
    max_shots: PositiveInt = 1_000_000
    loading: Literal["auto", "exact"] | Share = "auto"
    resilience: Literal[0, 1, 2] = 0
    dynamical_decoupling: bool = False
    optimization_level: Literal[0, 1, 2, 3] = 2
    layout: list[Annotated[int, Field(ge=0)]] | None = None
    max_qpu_seconds: Annotated[float, Field(ge=0)] | None = None
    max_job_seconds: Annotated[int, Field(gt=0, le=MAX_JOB_SECONDS)] | None = None
    max_job_shots: Annotated[int, Field(gt=0, le=MAX_JOB_EXECUTIONS)] = 2_000_000
    job_per_component: bool = False
    timeout: Annotated[float, Field(ge=0)] | None = None
    rate_limit_wait: Annotated[float, Field(ge=0)] = 120.0
    progress: bool | None = None


_DEFAULTS: dict[Any, dict[str, Any]] = {
    "fake": {"shots": DEFAULT_SHOTS},
    "ibm": {"shots": DEFAULT_SHOTS, "resilience": 1, "max_qpu_seconds": DEFAULT_CAP},
}


def _keys(table: Any) -> Iterator[str]:
    if isinstance(table, Mapping):
        for key, value in table.items():
            yield key
            yield from _keys(value)


def _refuse_secrets(table: Mapping[str, Any], where: str) -> None:
    if secret := next(filter(_SECRET.search, _keys(table)), None):
        raise InputError(
            f"{where} has the key {secret!r}. A token is never taken from there: remove it, and "
            "save it with QiskitRuntimeService.save_account()."
        )


def make_profile(settings: Mapping[str, Any], where: str) -> Profile:
    """A checked profile. `where` names the source of `settings` in errors."""
    _refuse_secrets(settings, where)
    for key in settings:
        if key not in Profile.model_fields:
            raise InputError(
                f"{where} has the unknown key {key!r}. {suggestion(key, Profile.model_fields)}"
            )
    try:
        profile = Profile(**_DEFAULTS.get(str(settings.get("kind")), {}) | dict(settings))
    except ValidationError as error:
        problems = "; ".join(f"{item['loc'][0]}: {item['msg']}" for item in error.errors())
        raise InputError(f"{where} is not valid. {problems}.") from None
    check_choice("gradient", profile.gradient, GRADIENTS)
    for key, value in settings.items():
        applies = profile.kind in _ONLY_FOR.get(key, {"aer", "fake", "ibm", "other"})
        if not applies and key not in ("kind", "progress", "max_qpu_seconds") and value is not None:
            raise InputError(f"{where}: {key!r} does not apply to the kind {profile.kind!r}.")
    if profile.shots is None and profile.kind == "ibm":
        raise InputError("A real device needs shots; shots=None is for simulators.")
    if profile.shots is None and profile.quality is not None:
        raise InputError("quality= spends shots in rounds, so it needs shots= for the first round.")
    return profile


def _read(path: Path) -> dict[str, dict[str, Any]]:
    try:
        tables = tomllib.loads(read_bytes(path, 1 << 20).decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise FileError(f"{path} is not valid TOML in UTF-8: {error}") from None
    for name, table in tables.items():
        _refuse_secrets(table if isinstance(table, dict) else {name: table}, str(path))
        if not isinstance(table, dict):
            raise FileError(f"{path}: {name!r} must be inside a profile, under a [name] line.")
    return tables


def read_profiles(config: PathLike | None = None) -> dict[str, tuple[dict[str, Any], Path]]:
    """Every profile's settings and file. `config` outranks the current folder's file, which
    outranks the packaged one. A table with no `kind` changes the profile of its name below it."""
    package = Path(__file__).parents[2]
    # An editable install has the file beside the package, and a wheel has it inside.
    packaged = next(p for p in (package / FILE_NAME, package.parent / FILE_NAME) if p.is_file())
    paths = [packaged, *filter(Path.is_file, [Path.cwd() / FILE_NAME])]
    profiles: dict[str, tuple[dict[str, Any], Path]] = {}
    for path in paths if config is None else [*paths, Path(config)]:
        for name, table in _read(path).items():
            below = profiles[name][0] if "kind" not in table and name in profiles else {}
            profiles[name] = below | table, path
    return profiles
