"""The paper's test: from (|0⟩|i⟩ + |1⟩|u⟩)/√2, after U, controlled M and H, ⟨Z⟩ is hᵢ = κᵢ/2."""

import numpy as np

from qadv_qiskit.circuits.pubs import Measured, Pub
from qadv_qiskit.engines.measured.plans.plan import Plan, Reading, Request
from qadv_qiskit.engines.measured.plans.probes import Probes
from qadv_qiskit.numerics.rows import Array


def needed_terms(request: Request) -> list[tuple[str, Array, Array]]:
    """Each Pauli term that some sum holds: its label, those samples, and its weights there."""
    terms = []
    for label, weights in zip(
        request.paulis.terms, np.moveaxis(request.term_weights, 2, 0), strict=True
    ):
        if len(samples := np.flatnonzero(weights.any(axis=1))):
            terms.append((label, samples, weights[samples, :, None]))
    return terms


def plan_hadamard(request: Request) -> Plan[Reading]:
    """One circuit for each sample, component and Pauli term."""
    probes, terms = Probes(request), needed_terms(request)

    def pub(label: str, samples: Array) -> Pub:
        template = request.template("hadamard", label)

        def values(rows: Array) -> Array:
            which = samples[rows // probes.count]
            units = request.values[which]
            branches = np.stack([probes.vectors(which, rows % probes.count), units], axis=1)
            return template.values(
                request.encoding.pad(branches), request.rotation_angles(template, units)
            )

        return Pub(template, ("Z" + "I" * len(label),), len(samples) * probes.count, values)

    def finish(results: list[Measured]) -> Reading:
        values, variances = np.zeros((2, *request.mix.shape[:2], probes.count))
        for (_, samples, weights), measured in zip(terms, results, strict=True):
            values[samples] += weights * measured.values.reshape(len(samples), 1, -1)
            variances[samples] += weights**2 * measured.variances.reshape(len(samples), 1, -1)
        return probes.reading(values, variances)

    return Plan([pub(label, samples) for label, samples, _ in terms], finish)
