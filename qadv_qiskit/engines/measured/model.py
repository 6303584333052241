"""A model whose observables were measured, and which now runs at no cost."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qadv_qiskit.engines.measured.assembly import assemble_gradient
from qadv_qiskit.engines.measured.loss_errors import loss_mix
from qadv_qiskit.engines.measured.plans.columns import TermMatrices
from qadv_qiskit.engines.measured.plans.plan import Request
from qadv_qiskit.engines.measured.plans.probes import reading_from_images
from qadv_qiskit.engines.results import Gradient, Outputs
from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.models.encodings import AmplitudeEncoding, Batch
from qadv_qiskit.models.losses import Loss
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.readouts.measured import MeasuredMatrices
from qadv_qiskit.numerics.rows import Array, refuse_complex

METHOD = "measured"


class MeasuredModel(Model):
    """What `measure_model` returns: a `Model` with no gates, whose observables were measured.

    Only the real part of each observable is measured, so it stands for the original on real rows.

    Example:
        >>> import qadv_qiskit as qa
        >>> from qiskit import QuantumCircuit
        >>> aer = qa.load_engine("aer", seed=0)
        >>> measured = qa.measure_model(qa.Model(QuantumCircuit(1), "Z"), [[1, 1]], aer, shots=4096)
        >>> measured.usage.shots, measured.matrices.shape, bool(measured.stds.max() < 0.05)
        (4096, (1, 2, 2), True)
    """

    readout: MeasuredMatrices
    encoding: AmplitudeEncoding

    @classmethod
    def of(cls, model: Model, width: int, terms: TermMatrices, usage: Usage) -> MeasuredModel:
        """`model` with its circuit and observables replaced, for rows of `width` amplitudes."""
        paulis = model.readout.paulis
        matrices = np.tensordot(paulis.coefficients, terms.values, 1)
        provenance = json.dumps(asdict(usage))
        readout = MeasuredMatrices(
            matrices, paulis.bias, paulis.coefficients, terms.variances, provenance
        )
        circuit = QuantumCircuit(model.num_qubits)
        bare = cls(circuit, readout, classes=model.classes, decision=model.decision)
        whole = bare.replace(preprocessing=model.preprocessing, features=model.features)
        # Columns past the rows' width were not measured, so no wider row may use them.
        return whole.with_features(width) if model.features.padded else whole

    @property
    def usage(self) -> Usage:
        """What the measurement used, with the device, date, layout, mitigation and job ids."""
        return Usage.from_dict(json.loads(self.readout.provenance))

    @property
    def matrices(self) -> Array:
        """Re(U†MU) for each observable M without its identity term, (outputs, N, N)."""
        return self.readout.matrices

    @property
    def stds(self) -> Array:
        """The standard error of each entry of `matrices`, from shot noise."""
        return self.readout.stds

    def outputs(self, batch: Batch) -> Outputs:
        """The outputs, with the covariance that the measurement leaves in them."""
        refuse_complex(batch.values, "a measured model")
        units = self.encoding.pad(batch.values)
        return Outputs(self.readout.expectations(units.T), self.readout.covariance(units))

    def gradient(self, X: Any) -> Gradient:
        """As `input_gradient`, with the standard errors that the measurement leaves in it."""
        return self.batch_gradient(self.encode(X))

    def batch_gradient(
        self, batch: Batch, loss: Loss | None = None, targets: Array | None = None
    ) -> Gradient:
        """The gradient of every output or of a loss. Its usage is that of the measurement."""
        request, outputs = Request.for_outputs(self, batch.values, None), self.outputs(batch)
        if loss is not None and targets is not None and len(self.readout) > 1:
            request = request.with_mix(loss_mix(loss, outputs, targets))
        width, readout = batch.values.shape[1], self.readout
        images = (batch.values @ readout.matrices[:, :width, :width]).swapaxes(0, 1)
        by_term = (batch.values**2 @ readout.variances[:, :width, :width]).swapaxes(0, 1)
        variances = (request.mix @ readout.coefficients) ** 2 @ by_term
        reading = reading_from_images(request, request.mix @ images, variances)
        return assemble_gradient(
            request, batch, reading, outputs, loss, targets, self.usage, METHOD
        )
