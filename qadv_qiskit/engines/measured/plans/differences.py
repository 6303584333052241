"""Central differences on circuits: two for each feature."""

import numpy as np

from qadv_qiskit.circuits.pubs import Measured
from qadv_qiskit.engines.measured.plans.outputs import settings
from qadv_qiskit.engines.measured.plans.plan import Plan, Reading, Request
from qadv_qiskit.engines.measured.plans.probes import Probes
from qadv_qiskit.numerics.rows import Array, chunks, dots, unit

# The difference is taken of ‖v‖²·f(v), which is quadratic in the amplitudes v, so a long step
# costs no accuracy and saves shots. With gate angles it does cost accuracy.
AMPLITUDE_STEP = 0.5
ANGLE_STEP_EXACT, ANGLE_STEP_SAMPLED = 1e-6, 0.05


def plan_differences(request: Request) -> Plan[Reading]:
    """Two circuits for each sample, component and basis."""
    probes = Probes(request) if request.model.inputs is None else None
    samples, width = request.values.shape
    features = request.features
    if features is None:
        features = np.broadcast_to(np.arange(width), (samples, width))
    count = features.shape[1]
    angle_step = ANGLE_STEP_SAMPLED if request.shots else ANGLE_STEP_EXACT
    step = request.step or (AMPLITUDE_STEP if probes else angle_step)
    parts, total = settings(request), 2 * count * samples

    def points(rows: Array) -> Array:
        which, number = np.divmod(rows // 2, count)
        if probes:
            moves = probes.vectors(which, number)
        else:
            moves = features[which, number, None] == np.arange(width)
        return request.values[which] + (step * (1 - 2 * (rows % 2)))[:, None] * moves

    def finish(results: list[Measured]) -> Reading:
        rows = np.arange(total)
        weights = (1 - 2 * (rows % 2)) / (2 * step)
        if probes:
            for part in chunks(total, (1 << 20) // width):
                moved = points(rows[part])
                weights[part] *= dots(moved, moved) / 2
        mix = request.mix[rows // (2 * count)]
        found = np.zeros((2, *mix.shape[:2]))
        for setting, measured in zip(parts, results, strict=True):
            found += setting.read_sums(measured, mix)
        found *= np.array([weights, weights**2])[..., None]
        values, variances = found.reshape(2, samples, count, 2, -1).sum(axis=3).mT
        return (
            probes.reading(values, variances) if probes else request.by_features(values, variances)
        )

    def rows_to_run(rows: Array) -> tuple[Array, float]:
        return unit(points(rows)) if probes else points(rows), 0.0

    return Plan([part.pub(total, rows_to_run) for part in parts], finish)
