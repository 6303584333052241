"""Shots on a fake device, drawn from each circuit's exact distribution of outcomes.

A density-matrix simulation takes seconds, whatever the shots. Measuring a model repeats circuits
and judging returns to them, so each is simulated once. Without twirling or mitigation, that gives
the same statistics as the Runtime Estimator, which samples the same density matrix.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qadv_qiskit.circuits.pubs import Measured
from qadv_qiskit.engines.execution.jobs import Job, Part, Sampling
from qadv_qiskit.engines.execution.local import MAX_DENSITY_QUBITS
from qadv_qiskit.engines.execution.runner import Done, Runner
from qadv_qiskit.numerics.rows import Array, chunks
from qadv_qiskit.numerics.walsh import walsh
from qadv_qiskit.progress import tracked

_KEPT_CHANCES = 1 << 23  # 64 MB
_ROWS_AT_A_TIME = 256


def _spectrum(labels: Sequence[str]) -> tuple[tuple[str, ...], Array]:
    """Every product of the letters in `labels`, in Walsh order, and the place of each label."""
    letters = np.array([list(label) for label in labels])
    basis = [max(column) for column in letters.T]  # "I" sorts before X, Y and Z
    read = [place for place, letter in enumerate(basis) if letter != "I"]
    products = []
    for mask in range(1, 1 << len(read)):
        chosen = {place for bit, place in enumerate(read) if mask >> bit & 1}
        products.append("".join(b if place in chosen else "I" for place, b in enumerate(basis)))
    return tuple(products), (letters[:, read] != "I") @ (1 << np.arange(len(read)))


class ResamplingRunner(Runner):
    """Wraps a runner on Aer, and asks it for exact values wherever those give the shots.

    Attributes:
        chances: The distribution of each circuit simulated so far, under a digest of the circuit.
    """

    def __init__(self, runner: Runner, seed: int | None, progress: bool | None) -> None:
        self.device, self.origin, self._progress = runner.device, runner.origin, progress
        self._runner, self._random = runner, np.random.default_rng(seed)
        self.chances: dict[bytes, Array] = {}

    def sampling(self, shots: int | None) -> Sampling:
        own = self._runner.sampling(shots)
        return own if own.shots else Sampling(shots)

    def check(self, job: Job) -> None:
        self._runner.check(job)

    def run(self, jobs: Sequence[Job], done: Done) -> None:
        for job in jobs:
            width = max(len(part.compiled.active) for part in job.parts)
            is_plain = job.sampling.mitigation == "none" and job.sampling.twirls == 1
            if job.shots is None or not is_plain or width > MAX_DENSITY_QUBITS:
                self._runner.run([job], done)
            else:
                job.reused = False
                done(job, [self._sample(part, job.shots) for part in job.parts])

    def _sample(self, part: Part, shots: int) -> Measured:
        products, places = _spectrum(part.pub.labels)
        counts = self._random.multinomial(shots, self._distributions(part, products))
        values = walsh(counts / shots)[:, places]
        # Shots that all agree do not show that the variance is zero.
        return Measured(values, np.maximum((1 - values**2) / shots, (2 / shots) ** 2))

    def _distributions(self, part: Part, products: tuple[str, ...]) -> Array:
        """The chance of each outcome in each of the part's rows."""
        values, name = part.values(), f"{part.pub.template.key} {products[-1]}".encode()
        keys = [hashlib.sha256(name + row.round(12).tobytes()).digest() for row in values]
        if len(self.chances) * len(products) > _KEPT_CHANCES:
            self.chances.clear()
        new = {key: row for row, key in enumerate(keys) if key not in self.chances}
        names, rows = list(new), list(new.values())
        batches = chunks(len(new), _ROWS_AT_A_TIME) if new else []
        for some in tracked(batches, "circuits", len(batches) > 1 and self._progress):
            chances = self._simulate(part, products, values[rows[some]])
            self.chances.update(zip(names[some], chances, strict=True))
        return np.array([self.chances[key] for key in keys])

    def _simulate(self, part: Part, products: tuple[str, ...], values: Array) -> Array:
        pub = replace(part.pub, labels=products, count=len(values), values=values.__getitem__)
        job = Job(None, Sampling(None), [part._replace(pub=pub, rows=range(len(values)))])
        results: list[Measured] = []
        self._runner.run([job], lambda _, found: results.extend(found))
        chances = walsh(np.insert(results[0].values, 0, 1.0, axis=1)).clip(0)
        return chances / chances.sum(axis=1, keepdims=True)
