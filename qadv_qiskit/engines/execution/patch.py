"""The active qubits of a fake device. Estimators measure every qubit of a backend, so the whole
device would not fit in memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit.providers import BackendV2, Options
from qiskit.transpiler import Target

from qadv_qiskit.engines.execution.noise import Noise


class Patch(BackendV2):
    """Some qubits of a device, with their own gates and errors."""

    def __init__(self, device: Target, qubits: Sequence[int]) -> None:
        super().__init__(name="patch")
        self._qubits = qubits
        known = device.qubit_properties
        properties = [known[qubit] for qubit in qubits] if known else None
        self._target = Target(num_qubits=len(qubits), dt=device.dt, qubit_properties=properties)
        for name in device.operation_names:
            kept = {
                tuple(qubits.index(qubit) for qubit in wires): values
                for wires, values in device[name].items()
                if wires is not None and set(wires).issubset(qubits)
            }
            if kept:
                self._target.add_instruction(device.operation_from_name(name), kept, name=name)

    @property
    def target(self) -> Target:
        return self._target

    @property
    def max_circuits(self) -> None:
        return None

    @classmethod
    def _default_options(cls) -> Options:
        return Options()

    def run(self, run_input: Any, **options: Any) -> Any:
        raise NotImplementedError("A patch only describes noise.")

    def noise(self, device: Noise) -> Any:
        """Aer's noise model for these qubits, with the two readout errors that each one has."""
        from qiskit_aer.noise import NoiseModel

        model = NoiseModel.from_backend(self, readout_error=False)
        for place, qubit in enumerate(self._qubits):
            if not np.array_equal(chances := device.readout(qubit), np.eye(2)):
                model.add_readout_error(chances, [place])
        return model
