"""The members of a saved model's zip file: arrays and circuits, as bytes."""

import io
import warnings
from collections.abc import Mapping

import numpy as np
from qiskit import qpy
from qiskit.circuit import QuantumCircuit

from qadv_qiskit.circuits.gates import GateList
from qadv_qiskit.errors import InputError
from qadv_qiskit.interop.circuit_files import read_qpy
from qadv_qiskit.numerics.rows import Array


def _signature(circuit: QuantumCircuit) -> tuple[str, bytes]:
    """What must survive saving: the gates, and their angles at one point."""
    gates = GateList(circuit, (), list(circuit.parameters))
    angles, _ = gates.shared(np.linspace(0.3, 0.7, circuit.num_parameters)[:, None])
    return gates.digest, (angles.round(12) + 0.0).tobytes()


def _oldest_qpy(circuit: QuantumCircuit) -> bytes:
    """The circuit in the oldest QPY that gives it back, so that older Qiskit can read it."""
    bare, wanted = circuit.copy(), _signature(circuit)
    bare.metadata, cause = {}, "it holds a custom gate that would not load again. Define the gate"
    for version in range(qpy.QPY_COMPATIBILITY_VERSION, qpy.QPY_VERSION + 1):
        buffer = io.BytesIO()
        try:
            with warnings.catch_warnings(action="ignore"):
                qpy.dump(bare, buffer, version=version)
        except Exception as error:  # QPY raises many kinds for what it cannot hold
            cause = f"QPY cannot hold it: {error}"
            continue
        try:
            if _signature(qpy.load(io.BytesIO(buffer.getvalue()))[0]) == wanted:
                return buffer.getvalue()
        except Exception:  # whatever would stop `load`
            continue
    raise InputError(f"The circuit cannot be saved, as {cause}.")


class Members(dict[str, bytes]):
    """Each member's content, under its name. `source` names the file in errors."""

    def __init__(self, content: Mapping[str, bytes] | None = None, source: str = "") -> None:
        super().__init__(content or {})
        self._source = source

    def put_circuit(self, name: str, circuit: QuantumCircuit) -> None:
        """Add a circuit."""
        self[f"{name}.qpy"] = _oldest_qpy(circuit)

    def circuit(self, name: str) -> QuantumCircuit:
        """The circuit of that name."""
        return read_qpy(self[f"{name}.qpy"], self._source)

    def put_arrays(self, prefix: str, arrays: Mapping[str, Array]) -> None:
        """Add arrays, each under the prefix and its name."""
        for name, array in arrays.items():
            buffer = io.BytesIO()
            np.save(buffer, array, allow_pickle=False)
            self[f"{prefix}{name}.npy"] = buffer.getvalue()

    def arrays(self, prefix: str) -> dict[str, Array]:
        """The arrays under a prefix, by the rest of their names."""
        return {
            name.removeprefix(prefix).removesuffix(".npy"): np.load(io.BytesIO(content))
            for name, content in self.items()
            if name.startswith(prefix) and name.endswith(".npy")
        }
