"""Optimisers. Each says where it wants the next gradient, and takes a step from it."""

from math import cos, pi

import numpy as np

from qadv_qiskit.numerics.rows import Array

_MOMENTUM = 0.9


class Adam:
    """Adam, with a rate that falls to zero along a cosine."""

    def __init__(self, start: Array, rate: Array, steps: int) -> None:
        self.values, self._rate, self._steps = start.copy(), rate, steps
        self._mean, self._square = np.zeros((2, len(start)))
        self._count = 0

    @property
    def probe(self) -> Array:
        return self.values

    def step(self, gradient: Array) -> None:
        decay, self._count = cos(pi / 2 * self._count / self._steps) ** 2, self._count + 1
        self._mean += (1 - _MOMENTUM) * (gradient - self._mean)
        self._square += 0.01 * (gradient**2 - self._square)
        size = np.sqrt(self._square / (1 - 0.99**self._count)) + 1e-9
        mean = self._mean / (1 - _MOMENTUM**self._count)
        self.values = self.values - decay * self._rate * mean / size


class Nesterov:
    """Nesterov's momentum at a constant rate, as in the paper."""

    def __init__(self, start: Array, rate: Array, steps: int) -> None:
        self.values, self._rate = start.copy(), rate
        self._velocity = np.zeros(len(start))

    @property
    def probe(self) -> Array:
        return self.values - _MOMENTUM * self._velocity

    def step(self, gradient: Array) -> None:
        self._velocity = _MOMENTUM * self._velocity + self._rate * gradient
        self.values = self.values - self._velocity


OPTIMIZERS: dict[str, type[Adam | Nesterov]] = {"adam": Adam, "nesterov": Nesterov}
