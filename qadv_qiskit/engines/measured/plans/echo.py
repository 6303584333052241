"""The echo test: every component from one circuit.

From (|0⟩|r⟩ + |1⟩|u⟩)/√2 with a known reference r, U, controlled M and U† leave
⟨X ⊗ |i⟩⟨i|⟩ = rᵢ·hᵢ. That is the Walsh transform of the N observables X ⊗ Z^s, which share
one basis.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from qadv_qiskit.circuits.pubs import Measured, Pub
from qadv_qiskit.engines.measured.plans.hadamard import needed_terms
from qadv_qiskit.engines.measured.plans.plan import Plan, Reading, Request
from qadv_qiskit.engines.measured.plans.probes import reading_from_images
from qadv_qiskit.numerics.rows import Array, dots, unit
from qadv_qiskit.numerics.walsh import walsh, z_label

_LEAST_SHAPED_SIZE = 64  # with fewer amplitudes, shaping and shrinking gain nothing
_EXPECTED_OVERLAP = 0.3  # the weight of h that a trained classifier leaves along u
_FIRST_BAND = 16


class Echo(NamedTuple):
    """What the echo test's circuits gave.

    Attributes:
        products: rᵢ·hᵢ, (circuits, N).
        chances: Of each outcome i, (circuits, N). The variance of a product is about its chance
            times `shot_variance`.
        shot_variance: 1/S unless error mitigation has scaled the noise, (circuits, 1).
    """

    products: Array
    chances: Array
    shot_variance: Array


@cache
def echo_labels(num_qubits: int, sampled: bool) -> tuple[str, ...]:
    """X ⊗ Z^s for every s and then, for the error bars, I ⊗ Z^s for every s but zero."""
    strings = [z_label(mask, num_qubits) for mask in range(1 << num_qubits)]
    return (*("X" + s for s in strings), *("I" + s for s in strings[1:] if sampled))


def read_echo(measured: Measured, size: int, shots: int | None) -> Echo:
    """Undo the Walsh transform of the values of `echo_labels`."""
    products = walsh(measured.values[:, :size]) / size
    if shots is None:
        return Echo(products, np.zeros_like(products), np.zeros((len(products), 1)))
    chances = walsh(np.insert(measured.values[:, size:], 0, 1.0, axis=1)) / size
    with_ancilla = Measured(measured.values[:, :size], measured.variances[:, :size])
    return Echo(products, chances, with_ancilla.shot_variance(shots))


def _references(request: Request, units: Array) -> Array:
    """The reference for each row. The summed variance is least where rᵢ² goes as |hᵢ|."""
    size = units.shape[1]
    if request.shots is None or size < _LEAST_SHAPED_SIZE:
        return np.full_like(units, size**-0.5)
    expected_squares = _EXPECTED_OVERLAP * units**2 + (1 - _EXPECTED_OVERLAP) / size
    loader = request.template("echo", "I" * request.model.num_qubits).loader
    assert loader is not None
    return loader.loaded(unit(expected_squares**0.25))


def _shrunk(images: Array, variances: Array) -> Array:
    """Each band of amplitudes, scaled by the part of its power that is not noise.

    The bands double in size. After PCA, the later ones hold little of h and much of the noise.
    """
    bands = np.frexp(np.arange(images.shape[-1]) // _FIRST_BAND)[1]
    members = (bands[:, None] == np.unique(bands)).astype(float)
    power, noise = images**2 @ members, variances @ members
    kept = np.maximum(1 - noise / np.maximum(power, 1e-300), 0.01)  # so that a direction is left
    return images * kept[..., bands]


def plan_echo(request: Request) -> Plan[Reading]:
    """One circuit for each sample and Pauli term."""
    encoding, shots, terms = request.encoding, request.shots, needed_terms(request)
    size, width = encoding.size, request.values.shape[1]

    def pub(label: str, samples: Array) -> Pub:
        template = request.template("echo", label)

        def values(rows: Array) -> Array:
            units = encoding.pad(request.values[samples[rows]])
            branches = np.stack([_references(request, units), units], axis=1)
            return template.values(branches, request.rotation_angles(template, units))

        return Pub(template, echo_labels(len(label), shots is not None), len(samples), values)

    def finish(results: list[Measured]) -> Reading:
        references = _references(request, encoding.pad(request.values))
        images, variances = np.zeros((2, *request.mix.shape[:2], width))
        shared = []
        for (_, samples, weights), measured in zip(terms, results, strict=True):
            echo, reference = read_echo(measured, size, shots), references[samples]
            image = weights * (echo.products / reference)[:, None, :width]
            images[samples] += image
            if shots is not None:
                # The reference alone gives an outcome the chance rᵢ²/2.
                spread = np.maximum(echo.chances / reference**2, 0.5) * echo.shot_variance
                variances[samples] += weights**2 * spread[:, None, :width]
                shared.append((samples, image / np.sqrt(shots)))
        reading = reading_from_images(request, images, variances)
        for samples, image in shared:
            _subtract_covariance(request, reading, samples, image)
        if not request.shrink or shots is None or width < _LEAST_SHAPED_SIZE:
            return reading
        shrunk = request.pull_back(request.values[:, None], _shrunk(images, variances))
        return reading._replace(shrunk=shrunk)

    return Plan([pub(label, samples) for label, samples, _ in terms], finish)


def _subtract_covariance(request: Request, reading: Reading, samples: Array, image: Array) -> None:
    """The outcomes share their shots, which takes h·hᵀ/S = image·imageᵀ off the covariance of h."""
    assert reading.sum_variances is not None and reading.covariances is not None
    units = request.values[samples, None]
    gradients, sums = request.pull_back(units, image), dots(units, image)
    reading.variances[samples] = np.maximum(reading.variances[samples] - gradients**2, 0)
    reading.sum_variances[samples] = np.maximum(reading.sum_variances[samples] - sums**2, 0)
    reading.covariances[samples] -= sums[..., None] * gradients
