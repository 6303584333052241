"""Each row's proved radius, and the nearest example beside it."""

import numpy as np
import pytest
from qiskit.circuit import ParameterVector, QuantumCircuit

import qadv_qiskit as qa
from tests import reference
from tests.certificates.taylor.models import QUADRATIC, balanced, random_model


def plane_model(weights):
    """Its output is cos(weights·x), so the nearest wrong rows lie on a plane."""
    x, circuit = ParameterVector("x", len(weights)), QuantumCircuit(1)
    for weight, feature in zip(weights, x, strict=True):
        circuit.ry(weight * feature, 0)
    return qa.Model(circuit, "Z", inputs=list(x))


@pytest.mark.parametrize("unit", [1.0, 1e-5, 1e5])
@pytest.mark.parametrize(("norm", "dual"), [("Linf", 1), ("L2", 2)])
def test_the_radii_enclose_a_closed_form(norm, dual, unit, rng):
    weights, rows = np.array([1.0, -2.0, 0.5]) / unit, rng.uniform(-0.4, 0.4, (6, 3)) * unit
    truth = (np.pi / 2 - np.abs(rows @ weights)) / np.linalg.norm(weights, dual)
    radii = qa.certify(plane_model(weights), rows, np.zeros(6, int)).nearest(norm)
    assert (0.979 * truth < radii.proved).all() and (radii.proved < truth).all()
    assert (truth <= radii.found).all() and (radii.found < 1.021 * truth).all()


@pytest.mark.parametrize(
    "ball", [qa.Linf(1), qa.L2(1), qa.Linf([1, 0.3, 0], bounds=(0, 1))], ids=str
)
def test_examples_are_wrong_at_their_distance_and_proofs_come_close(ball, rng):
    rows = rng.uniform(0, 1, (8, 3))
    model = balanced(random_model(6, QUADRATIC, features=3), rows)
    labels = model.predict(rows)
    radii = qa.certify(model, rows, labels).nearest(ball)
    assert (model.winners(reference.outputs(model, radii.examples)) != labels).all()
    np.testing.assert_allclose(ball.distance(rows, radii.examples, None), radii.found)
    assert (0.97 * radii.found < radii.proved).all() and (radii.proved < radii.found).all()


def test_amplitudes_in_a_box_have_radii_too(rng):
    model, rows = reference.amplitude_model(3), rng.uniform(0, 1, (8, 8))
    radii = qa.certify(model, rows, model.predict(rows)).nearest(qa.Linf(1, bounds=(0, 1)))
    assert (model.predict(radii.examples) != model.predict(rows)).all()
    assert (0.9 * radii.found < radii.proved).all() and (radii.proved < radii.found).all()


def test_the_radius_is_infinite_where_no_row_within_the_bounds_is_wrong():
    proof = qa.certify(plane_model([1.0, 0.5]), [[0.2, 0.3], [0.9, 0.9]], [0, 1])
    radii = proof.nearest(qa.Linf(1, bounds=(0, 1)))
    assert radii.proved.tolist() == radii.found.tolist() == [np.inf, 0]
