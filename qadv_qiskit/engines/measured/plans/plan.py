"""What every gradient method takes and gives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from qadv_qiskit.circuits.loading import Loader, PointerLoader
from qadv_qiskit.circuits.pubs import Measured, Pub
from qadv_qiskit.circuits.templates import Kind, Template
from qadv_qiskit.models.encodings import AmplitudeEncoding
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.readouts import PauliSums
from qadv_qiskit.numerics.rows import Array, dots

Answer = TypeVar("Answer")


@dataclass(frozen=True, eq=False)
class Request:
    """A question about some rows.

    Attributes:
        values: Those of a `Batch`.
        mix: The weighted sums of outputs to differentiate: (samples, sums, observables).
        shots: For each circuit; None for exact values.
        features: If given, the only ones wanted for each sample: (samples, count).
        step: For finite differences; None for the default.
        line, dropped: As in `Loader`.
        shrink: Whether a plan may also give an estimate that trades some bias for less noise.
    """

    model: Model
    values: Array
    mix: Array
    shots: int | None
    features: Array | None = None
    step: float | None = None
    line: bool = False
    dropped: int = 0
    shrink: bool = False

    @classmethod
    def for_outputs(cls, model: Model, values: Array, shots: int | None) -> Request:
        """The question about each of the model's outputs."""
        count = len(model.readout)
        mix = np.broadcast_to(np.eye(count), (len(values), count, count))
        return cls(model, values, mix, shots)

    def with_mix(self, mix: Array) -> Request:
        """The question about other sums of the outputs."""
        return replace(self, mix=mix)

    @property
    def paulis(self) -> PauliSums:
        """The model's observables as Pauli terms."""
        return self.model.readout.paulis

    @property
    def encoding(self) -> AmplitudeEncoding:
        """The model's encoding, for methods that work on amplitudes."""
        assert isinstance(self.model.encoding, AmplitudeEncoding)
        return self.model.encoding

    @property
    def term_weights(self) -> Array:
        """The weight of each Pauli term in each sum: (samples, sums, terms)."""
        weights = self.mix @ self.paulis.coefficients
        bound = np.abs(self.mix) @ np.abs(self.paulis.coefficients)
        return np.where(np.abs(weights) > 1e-14 * bound, weights, 0.0)

    def pull_back(self, units: Array, images: Array) -> Array:
        """The gradient by the features at unit rows u, from h = Au."""
        return self.model.preprocessing.pull_back(self.encoding.pull_back(units, images))

    def pull_back_variance(self, units: Array, variances: Array) -> Array:
        """The variance of `pull_back`, where the entries of h have independent errors."""
        preprocessing = self.model.preprocessing
        own = preprocessing.pull_back_variance(variances)
        mixed, along = preprocessing.pull_back(variances * units), preprocessing.pull_back(units)
        return 4 * (own - 2 * along * mixed + along**2 * dots(variances, units**2)[..., None])

    def tangents(self) -> Array:
        """How each unit row moves with each of `features`: (samples, features, amplitudes)."""
        assert self.features is not None
        units = self.values[:, None]
        moves = self.model.preprocessing.columns(self.features, units.shape[2])
        return moves - dots(units, moves)[..., None] * units

    def by_features(self, gradient: Array, variances: Array) -> Reading:
        """The reading for derivatives by the circuit's inputs, taken to have independent errors."""
        preprocessing = self.model.preprocessing
        return Reading(
            preprocessing.pull_back(gradient), preprocessing.pull_back_variance(variances)
        )

    def template(self, kind: Kind, basis: str, basis_change: Array | None = None) -> Template:
        """The model's circuit of this kind."""
        loader: Loader | None = None
        if kind == "hadamard" and self.features is None and not self.line:
            loader = PointerLoader(self.model.num_qubits)
        elif self.model.inputs is None:
            loader = Loader(self.model.num_qubits, kind != "outputs", self.line, self.dropped)
        return Template(self.model.gates, kind, basis, loader, basis_change)

    def rotation_angles(self, template: Template, values: Array) -> Array:
        """The angles of the template's rotations for each row of `values`."""
        is_varying, positions = np.array(template.rotations, int).reshape(-1, 2).T
        varying = is_varying.astype(bool)
        angles = np.empty((len(values), len(positions)))
        angles[:, ~varying] = self.model.shared_angles()[0][positions[~varying], 0]
        if varying.any():
            angles[:, varying] = self.model.varying_angles(values)[0][positions[varying]].T
        return angles


class Reading(NamedTuple):
    """Measured derivatives at rows of unit norm.

    Attributes:
        gradients, variances: (samples, sums, features).
        sums: The sums themselves without the bias, (samples, sums), if they come for free.
        sum_variances: Their variances.
        covariances: Between each sum and its gradients, (samples, sums, features).
        shrunk: The gradients with their noisiest parts scaled down, if that was asked for.
    """

    gradients: Array
    variances: Array
    sums: Array | None = None
    sum_variances: Array | None = None
    covariances: Array | None = None
    shrunk: Array | None = None


@dataclass(frozen=True, eq=False)
class Plan(Generic[Answer]):
    """The circuits to run, and the map from their values to the answer."""

    pubs: list[Pub]
    finish: Callable[[list[Measured]], Answer]
