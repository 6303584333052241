"""The parameter-shift rule: ∂f/∂θ = (f(θ + π/2) − f(θ − π/2))/2 for each rotation."""

import numpy as np

from qadv_qiskit.circuits.pubs import Measured, Pub
from qadv_qiskit.engines.measured.plans.outputs import Setting, settings
from qadv_qiskit.engines.measured.plans.plan import Plan, Reading, Request
from qadv_qiskit.numerics.rows import Array


def _wanted(request: Request, weights: bool) -> tuple[Array, Array]:
    """Which shared angles and which varying ones each sample needs: (samples, angles)."""
    gates, (samples, width) = request.model.gates, request.values.shape
    variables = np.zeros((samples, gates.varying.width), bool)
    if weights:
        variables[:, width:] = True
    elif request.features is None:
        variables[:, :width] = True
    else:
        np.put_along_axis(variables, request.features, True, axis=1)
    varying = np.zeros((gates.varying.count, samples), bool)
    np.logical_or.at(varying, gates.varying.rows, variables.T[gates.varying.columns])
    return np.full((samples, gates.shared.count), weights), varying.T


def plan_shifts(request: Request, weights: bool = False) -> Plan[Reading]:
    """Two circuits for each sample, basis and rotation that holds an input, or else a weight."""
    model, (count, width) = request.model, request.values.shape
    wanted, offset = np.hstack(_wanted(request, weights)), model.gates.shared.count
    parts = []
    for setting in settings(request):
        angles = np.array(
            [a.position + offset * a.varying for a in setting.template.rotations], int
        )
        samples, slots = np.nonzero(wanted[:, angles])
        if len(samples):
            parts.append((setting, samples, slots, angles[slots]))

    def pub(setting: Setting, samples: Array, slots: Array) -> Pub:
        def rows_to_run(rows: Array) -> tuple[Array, Array]:
            moved = slots[rows // 2, None] == np.arange(len(setting.template.rotations))
            return request.values[samples[rows // 2]], np.pi * (0.5 - rows[:, None] % 2) * moved

        return setting.pub(2 * len(samples), rows_to_run)

    def chain(gradients: Array, power: int) -> Array:
        """Derivatives (power 1) or variances (power 2) by angle, as those by variable."""
        found = np.zeros((len(model.weights) if weights else width, count))
        if weights:
            entries = model.shared_angles()[1] ** power
            found += model.gates.shared.pull_back(entries, gradients[:offset])
        if model.inputs is not None:
            entries = model.varying_angles(request.values)[1] ** power
            pulled = model.gates.varying.pull_back(entries, gradients[offset:])
            found += pulled[width:] if weights else pulled[:width]
        if request.features is None:
            return found.T
        return np.take_along_axis(found.T, request.features, axis=1)

    def finish(results: list[Measured]) -> Reading:
        gradients, variances = np.zeros((2, wanted.shape[1], *request.mix.shape[:2]))
        for (setting, samples, _, angles), measured in zip(parts, results, strict=True):
            values, spread = setting.read_sums(measured, request.mix[samples.repeat(2)])
            np.add.at(gradients, (angles, samples), (values[0::2] - values[1::2]) / 2)
            np.add.at(variances, (angles, samples), (spread[0::2] + spread[1::2]) / 4)
        sums = range(request.mix.shape[1])
        return (Reading if weights else request.by_features)(
            np.stack([chain(gradients[..., j], 1) for j in sums], axis=1),
            np.stack([chain(variances[..., j], 2) for j in sums], axis=1),
        )

    return Plan([pub(*part[:3]) for part in parts], finish)
