"""Bounds on the margin where channels stand between the gates that take data.

Whatever the noise, a derivative of any order by the angles of rotations is at most S, half the
range of the observable. So with s the summed change of those angles, the margin's Taylor series of
degree k leaves out at most S·sᵏ⁺¹/(k + 1)!. Its coefficients come from the density-matrix
simulator.

Weak noise allows much better. The noisy margin differs from that of the circuit without the
channels by a function whose derivatives are at most ε·S, where ε sums the channels' distances from
the identity. So the tight remainder of the state's Taylor model holds too, with ε times the one
above.
"""

from collections.abc import Sequence

import numpy as np

from qadv_qiskit.certificates.taylor.angles import AnglePolynomials
from qadv_qiskit.certificates.taylor.boxes import Boxes, Minorants
from qadv_qiskit.certificates.taylor.expansion import StateExpansion
from qadv_qiskit.certificates.taylor.monomials import largest, product
from qadv_qiskit.circuits.channels import Channel
from qadv_qiskit.circuits.gates import Gate, Rotation
from qadv_qiskit.engines.exact.density import Adjoint
from qadv_qiskit.engines.exact.paulis import from_matrices, ground_state
from qadv_qiskit.engines.exact.superoperators import Angles, fuse
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.parallel import each
from qadv_qiskit.numerics.rows import Array, chunks

_CHUNK_ENTRIES = 1 << 16
# Second derivatives are differences of gradients this far apart, as a share of the box. The bound
# allows for the error of that.
_STEP = 1e-3
# Up to this ε, the second derivatives of the circuit without its channels serve nearly as well.
_WEAK_NOISE = 0.02


def distance_from_identity(channel: Channel) -> float:
    """A bound on the diamond norm of the channel less the identity, from their Choi matrices."""
    count, size, _ = channel.kraus.shape
    if size > 16:
        return 2.0
    operators, identity = channel.kraus.reshape(count, -1), np.eye(size).ravel()
    values, vectors = np.linalg.eigh(operators.T @ operators.conj() - np.outer(identity, identity))
    parts = (vectors * np.sqrt(np.abs(values))).T.reshape(-1, size)
    return min(2.0, float(np.linalg.norm(parts, 2)) ** 2 + 1e-13)


class NoisyExpansion:
    """Bounds the margins of a noisy circuit.

    Args:
        head: The gates and channels up to the last gate that takes data.
        forms: The observables just after those, with the bias.
        noise_free: The expansion of the same gates and observables, without the channels.
    """

    def __init__(
        self, model: Model, head: Sequence[Gate], forms: Array, noise_free: StateExpansion
    ) -> None:
        self._noise_free, self.margins, self.free = noise_free, noise_free.margins, noise_free.free
        self._stages, self._shared = fuse(head), model.shared_angles()[0]
        self._start, self._observables = ground_state(model.num_qubits), from_matrices(forms)
        self._noise = sum(distance_from_identity(g) for g in head if isinstance(g, Channel))
        rotations = [gate.angle for gate in head if isinstance(gate, Rotation)]
        positions = [angle.position for angle in rotations if angle.varying]
        self._uses = np.bincount(positions, minlength=model.gates.varying.count)
        self._second_order = noise_free.order == 2 and self._noise > _WEAK_NOISE
        runs = 1 + len(self.free) if self._second_order else 1
        self.batch = noise_free.batch
        self.work = noise_free.work + runs * len(self._stages) * (300 * len(self._start) + 3e4)

    def _gradients(self, angles: Array, weights: Array) -> tuple[Array, Array]:
        """The margin at each column of angles, and its gradient by them."""
        values = np.empty(len(weights))

        def work(part: slice) -> Array:
            observables = self._observables @ weights[part].T

            def observe(states: Array) -> list[Array]:
                values[part] = (states * observables).sum(axis=0)
                return [observables]

            both = Angles(self._shared, angles[:, part])
            return Adjoint(self._stages, both, self._start, observe, False).derivatives[0].varying

        size = min(256, _CHUNK_ENTRIES // len(self._start))
        return values, np.hstack(each(work, chunks(len(weights), size)))

    def _square(self, angles: AnglePolynomials, weights: Array, by_angle: Array) -> Array:
        """The margin's terms of second order, (boxes, features, features)."""
        count = len(self.free)
        shifted = (angles.values[:, None] + _STEP * angles.linear).reshape(len(by_angle), -1)
        moved = self._gradients(shifted, np.tile(weights, (count, 1)))[1]
        changes = (moved.reshape(angles.linear.shape) - by_angle[:, None]) / _STEP
        square = np.einsum("kab,kcb->acb", changes, angles.linear) / 2
        owners, first, second = angles.terms
        np.add.at(square, (first, second), by_angle[owners] * angles.quadratic)
        return (square.T + square.T.mT) / 2

    def _summed(self, by_angle: Array) -> Array:
        """A bound for each angle and feature, added up over the gates: (boxes, features)."""
        return np.einsum("k,kab->ba", self._uses, by_angle)

    def minorants(self, rows: Array, boxes: Boxes) -> Minorants:
        """The bound on each box."""
        angles = self._noise_free.angles.expand(rows, boxes.low, boxes.high)
        noise_free = self._noise_free.of_angles(angles, boxes.contest)
        weights = self.margins.weights[boxes.contest]
        value, by_angle = self._gradients(angles.values, weights)
        gradient = np.einsum("kb,kab->ba", by_angle, angles.linear)

        linear, curved = self._summed(np.abs(angles.linear)), self._summed(angles.curved())
        smooth = self._summed(angles.smooth)
        if self._second_order:
            smooth += product(linear, linear) * (largest(linear) / 6)
            smooth += product(curved, linear + curved / 2)
            differencing = product(linear, linear**2) * (_STEP / 4)
        else:
            smooth += product(linear, linear) / 2 + curved
            differencing = np.zeros_like(smooth)
        size = (self.margins.highest - self.margins.lowest)[boxes.contest, None] / 2
        plain = size * np.array([smooth, self._summed(angles.rough)])
        near = np.array([noise_free.smooth, noise_free.rough]) + self._noise * plain
        is_near = near.sum(axis=(0, 2)) < plain.sum(axis=(0, 2))
        smooth, rough = np.where(is_near[:, None], near, plain)
        if self._second_order:
            square = self._square(angles, weights, by_angle)
        else:
            square = noise_free.square * is_near[:, None, None]
        rounding = noise_free.rounding * (1 + largest(linear)[:, 0])
        return Minorants(value, gradient, square, smooth + size * differencing, rough, rounding)
