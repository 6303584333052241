"""The echo test: every component from one circuit.

From (|0⟩|r⟩ + |1⟩|u⟩)/√2 with r uniform, U, controlled M and U† leave ⟨X ⊗ |i⟩⟨i|⟩ = hᵢ/√N. That
is the Walsh transform of the N observables X ⊗ Z^s, which share one basis.
"""

from functools import cache

import numpy as np

from qadv_qiskit.circuits.pubs import Measured, Pub
from qadv_qiskit.engines.measured.plans.hadamard import needed_terms
from qadv_qiskit.engines.measured.plans.plan import Plan, Reading, Request
from qadv_qiskit.engines.measured.plans.probes import reading_from_images
from qadv_qiskit.numerics.rows import Array, dots
from qadv_qiskit.numerics.walsh import walsh, z_label


@cache
def _labels(num_qubits: int, sampled: bool) -> tuple[str, ...]:
    """X ⊗ Z^s for every s and then, for the error bars, I ⊗ Z^s for every s but zero."""
    strings = [z_label(mask, num_qubits) for mask in range(1 << num_qubits)]
    return (*("X" + s for s in strings), *("I" + s for s in strings[1:] if sampled))


def _variances(measured: Measured, size: int, shots: int) -> Array:
    """N·pᵢ/S, where pᵢ is the chance of outcome i. The covariance of h is that less h·hᵀ/S."""
    chances = walsh(np.insert(measured.values[:, size:], 0, 1.0, axis=1)) / size
    # 1/S, unless error mitigation has scaled the values and their noise.
    unit = (measured.variances + measured.values**2 / shots)[:, :size].mean(axis=1, keepdims=True)
    return np.maximum(size * chances, 0.5) * unit  # the reference alone gives N·pᵢ = ½


def plan_echo(request: Request) -> Plan[Reading]:
    """One circuit for each sample and Pauli term."""
    encoding, shots, terms = request.encoding, request.shots, needed_terms(request)
    size, width = encoding.size, request.values.shape[1]

    def pub(label: str, samples: Array) -> Pub:
        template = request.template("echo", label)

        def values(rows: Array) -> Array:
            units = encoding.pad(request.values[samples[rows]])
            branches = np.stack([np.full_like(units, size**-0.5), units], axis=1)
            return template.values(branches, request.turns(template, units))

        return Pub(template, _labels(len(label), shots is not None), len(samples), values)

    def finish(results: list[Measured]) -> Reading:
        images, variances = np.zeros((2, *request.mix.shape[:2], width))
        shared = []
        for (_, samples, weights), measured in zip(terms, results, strict=True):
            image = weights * (walsh(measured.values[:, :size]) * size**-0.5)[:, None, :width]
            images[samples] += image
            if shots is not None:
                variances[samples] += (
                    weights**2 * _variances(measured, size, shots)[:, None, :width]
                )
                shared.append((samples, image / np.sqrt(shots)))
        reading = reading_from_images(request, images, variances)
        assert reading.sum_variances is not None and reading.covariances is not None
        for samples, image in shared:
            units = request.values[samples, None]
            slopes, sums = request.pull_back(units, image), dots(units, image)
            reading.variances[samples] = np.maximum(reading.variances[samples] - slopes**2, 0)
            reading.sum_variances[samples] = np.maximum(reading.sum_variances[samples] - sums**2, 0)
            reading.covariances[samples] -= sums[..., None] * slopes
        return reading

    return Plan([pub(label, samples) for label, samples, _ in terms], finish)
