"""Aer's Estimator, made quick for the many observables of one measurement basis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from joblib import cpu_count
from qiskit.primitives import DataBin, PubResult
from qiskit_aer.primitives import EstimatorV2

from qadv_qiskit.engines.execution.noise import Noise
from qadv_qiskit.numerics.rows import chunks
from qadv_qiskit.numerics.walsh import walsh

_ROWS_WORTH_A_COPY = 64


class OneBasisEstimator(EstimatorV2):
    """Exact values for the PUBs that `Part.estimator_pub` makes.

    Aer's own saves and unpacks each Pauli by itself, in time that grows with the square of their
    number. Here it saves one distribution a row, whose Walsh transform holds them all.

    Attributes:
        noise: The source of the errors of measurement, which Aer's own Estimator leaves out.
        physical: The number by which `noise` knows each of the circuit's qubits.
    """

    noise: Noise = Noise()
    physical: Sequence[int] = ()

    def _run_pub(self, pub: Any) -> PubResult:
        labels = np.array([list(next(iter(terms))[::-1]) for terms in pub.observables.tolist()])
        circuit, read = pub.circuit.copy(), np.flatnonzero((labels != "I").any(axis=0))
        for qubit in read.tolist():
            if "X" in labels[:, qubit]:
                circuit.rz(np.pi / 2, qubit)  # takes X to Y
            if "X" in labels[:, qubit] or "Y" in labels[:, qubit]:
                circuit.sx(qubit)  # takes Y to Z
            if (error := self.noise.before_readout(self.physical[qubit])) is not None:
                circuit.append(error, [qubit])
        circuit.save_probabilities(read.tolist())
        parameters = tuple(circuit.parameters)
        values = pub.parameter_values.as_array(parameters).reshape(-1, len(parameters))
        # Aer gives the rows of one circuit to one core, and each copy takes time to hand over.
        parts = chunks(len(values), max(_ROWS_WORTH_A_COPY, -(-len(values) // cpu_count())))
        binds = [dict(zip(parameters, values[part].T.copy(), strict=True)) for part in parts]
        # Any other method would draw one of the errors, and not average over them.
        method = {"method": "density_matrix"} if self.noise.present else {}
        job = self._backend.run([circuit] * len(binds), parameter_binds=binds, shots=1, **method)
        result = job.result()
        chances = np.array([row.data.probabilities for row in result.results])
        for bit, qubit in enumerate(read.tolist() if self.noise.present else ()):
            readout = self.noise.readout(self.physical[qubit])
            chances = (readout.T @ chances.reshape(-1, 2, 1 << bit)).reshape(chances.shape)
        evs = walsh(chances)[:, (labels[:, read] != "I") @ (1 << np.arange(len(read)))]
        return PubResult(DataBin(evs=evs, stds=np.zeros_like(evs), shape=evs.shape))
