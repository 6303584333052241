"""An attack's result as one file, with all that a reader needs to cite it."""

from __future__ import annotations

import io
import json
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qadv_qiskit.errors import InputError
from qadv_qiskit.files import PathLike, write_atomically
from qadv_qiskit.versions import versions

if TYPE_CHECKING:
    from qadv_qiskit.attacks.result import AttackResult

FORMAT, FORMAT_VERSION = "qadv-attack", 1
_ENDINGS = (".json", ".npz", ".csv")


def as_json(result: AttackResult) -> str:
    """Every figure and its provenance, without the examples."""
    data: dict[str, Any] = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "threat": result.threat,
        "method": result.method,
        "gradient": result.gradient,
        "engine": result.engine,
        "judge_engine": result.judge_engine,
        "significant": bool(result.significant),
        "robust_accuracy": result.robust_accuracy,
        "robust_interval": result.robust_interval,
        "population_interval": result.population_interval,
        "undecided": int(result.undecided.sum()),
        "usage": asdict(result.usage),
        "samples": json.loads(result.to_frame().to_json(orient="records", double_precision=15)),
        "saved": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions(),
    }
    return json.dumps(data, indent=1)


def save_result(result: AttackResult, examples: np.ndarray, path: PathLike) -> Path:
    """Write the file that the name's ending asks for, in one step."""
    suffix, buffer = Path(path).suffix.lower(), io.BytesIO()
    if suffix not in _ENDINGS:
        raise InputError(
            f"An attack is saved as one of {', '.join(_ENDINGS)}, not as {str(path)!r}."
        )
    if suffix == ".csv":
        result.to_frame().to_csv(buffer, index=False)
    elif suffix == ".npz":
        np.savez_compressed(buffer, examples=examples, result=as_json(result))
    else:
        buffer.write(as_json(result).encode())
    return write_atomically(path, buffer.getvalue())
