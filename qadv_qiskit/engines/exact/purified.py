"""Mixed input states, as weighted sums of pure ones."""

import numpy as np

from qadv_qiskit.engines.exact.simulator import Mixer, Simulator
from qadv_qiskit.numerics.rows import Array, norms


class PurifiedSimulator(Simulator):
    """Takes purifications: rows of several vectors of `size` amplitudes, end to end.

    Args:
        pure: The simulator of the same model for pure states.
    """

    def __init__(self, pure: Simulator, size: int) -> None:
        self._pure, self._size = pure, size

    def _components(self, values: Array) -> tuple[Array, Array]:
        """Every vector as a unit row, and their lengths, (samples, vectors)."""
        vectors = values.reshape(-1, self._size)
        lengths = norms(vectors)[:, None]
        units = vectors / np.where(lengths > 0, lengths, 1)
        units[lengths[:, 0] == 0, 0] = 1
        return units, lengths.reshape(len(values), -1)

    @staticmethod
    def _average(found: Array, lengths: Array) -> Array:
        return np.einsum(
            "sv,sv...->s...", lengths**2, found.reshape(*lengths.shape, *found.shape[1:])
        )

    def outputs(self, values: Array) -> Array:
        units, lengths = self._components(values)
        return self._average(self._pure.outputs(units), lengths)

    def input_gradients(self, values: Array, mix: Mixer | None) -> tuple[Array, Array]:
        (units, lengths), outputs = self._components(values), self.outputs(values)
        if mix is None:
            _, images = self._pure.input_gradients(units, None)
        else:
            weights = mix(outputs, slice(None)).repeat(lengths.shape[1], axis=0)
            _, images = self._pure.input_gradients(units, lambda _, rows: weights[rows])
        images = images.reshape(*lengths.shape, -1, self._size) * lengths[..., None, None]
        return outputs, images.swapaxes(1, 2).reshape(len(values), -1, values.shape[1])

    def weight_gradients(self, values: Array, mix: Mixer | None) -> tuple[Array, Array]:
        (units, lengths), outputs = self._components(values), self.outputs(values)
        if mix is None:
            return outputs, self._average(self._pure.weight_gradients(units, None)[1], lengths)
        weights = mix(outputs, slice(None)).repeat(lengths.shape[1], axis=0)
        weights = weights * lengths.reshape(-1, 1, 1) ** 2
        return outputs, self._pure.weight_gradients(units, lambda _, rows: weights[rows])[1]

    def weighted_chances(self, values: Array, weights: Array) -> Array:
        units, lengths = self._components(values)
        weights = weights.repeat(lengths.shape[1], axis=0) * lengths.reshape(-1, 1) ** 2
        return self._pure.weighted_chances(units, weights)

    def overlaps(self, first: Array, second: Array) -> Array:
        """Uhlmann's fidelity: the squared trace norm of the overlaps of the two rows' vectors."""
        left, right = (rows.reshape(len(rows), -1, self._size) for rows in (first, second))
        return np.linalg.norm(left.conj() @ right.mT, "nuc", axis=(1, 2)) ** 2

    def apply(self, weights: Array, vectors: Array) -> Array:
        return self._pure.apply(weights, vectors.reshape(-1, self._size)).reshape(vectors.shape)

    def forms(self, width: int, dtype: type = float) -> Array:
        """The forms on one vector of a row, which act alike on all of them."""
        return self._pure.forms(self._size, dtype)
