"""The Toolbox's attacks on the kinds of data that it allows them."""

import numpy as np
import pytest
from art.attacks import evasion

from qadv_qiskit.interop.art import ArtClassifier
from tests import reference

QUIET = {"verbose": False}
ON_ANY_DATA = {
    "HopSkipJump": lambda adapter: evasion.HopSkipJump(
        adapter, max_iter=2, max_eval=20, init_eval=10, **QUIET
    ),
    "Boundary": lambda adapter: evasion.BoundaryAttack(
        adapter, targeted=False, max_iter=3, num_trial=5, **QUIET
    ),
    "Zoo": lambda adapter: evasion.ZooAttack(
        adapter,
        learning_rate=0.1,
        max_iter=25,
        initial_const=100.0,
        abort_early=False,
        nb_parallel=3,
        use_resize=False,
        use_importance=False,
        **QUIET,
    ),
    "AutoPGD": lambda adapter: evasion.AutoProjectedGradientDescent(
        adapter, eps=0.6, eps_step=0.2, max_iter=5, nb_random_init=1, **QUIET
    ),
    "DeepFool": lambda adapter: evasion.DeepFool(adapter, max_iter=10, epsilon=0.1, **QUIET),
}
ON_IMAGES = {
    "Square": lambda adapter: evasion.SquareAttack(
        adapter, eps=0.6, p_init=0.3, max_iter=20, **QUIET
    ),
    "SimBA": lambda adapter: evasion.SimBA(adapter, "px", max_iter=40, epsilon=0.9, **QUIET),
}
SHAPES = [(3,), (1, 3, 3), (3, 3, 1)]


@pytest.fixture
def seeded_toolbox():
    """The Toolbox draws from NumPy's global generator."""
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(0)  # noqa: NPY002
    yield
    np.random.set_state(state)  # noqa: NPY002


@pytest.mark.parametrize(
    ("name", "shape"),
    [(name, shape) for name in ON_ANY_DATA for shape in SHAPES[:2]]
    + [(name, shape) for name in ON_IMAGES for shape in SHAPES[1:]],
)
def test_attacks_run_on_samples_that_the_model_pads(name, shape, rng, seeded_toolbox):
    width = int(np.prod(shape))
    model = reference.amplitude_model(2 if width == 3 else 4)
    typical = np.median(model.expectations(rng.random((99, width))))
    model = model.with_weights(model.weights, bias=[-typical])  # so that both classes occur
    X = rng.random((4, *shape)).astype(np.float32)
    adapter = ArtClassifier(model, clip_values=(0, 1), logits=name in ("AutoPGD", "DeepFool"))
    examples = (ON_ANY_DATA | ON_IMAGES)[name](adapter).generate(X)
    assert examples.shape == X.shape
    before, after = (model.predict(samples.reshape(4, width)) for samples in (X, examples))
    assert (before != after).any()


@pytest.mark.parametrize("kind", [np.uint8, np.int64])
def test_integer_rows_have_the_gradients_of_their_values(kind):
    adapter = ArtClassifier(reference.amplitude_model(2))
    X, y = np.array([[200, 3, 90], [0, 0, 0]], kind), np.array([0, 1])
    for gradient in (lambda x: adapter.loss_gradient(x, y), adapter.class_gradient):
        np.testing.assert_array_equal(gradient(X), gradient(X.astype(float)))
        assert gradient(X)[0].all() and not gradient(X)[1].any()


def test_a_fitted_classifier_has_its_own_width(digits_clf):
    assert ArtClassifier(digits_clf).input_shape == (64,)
    with pytest.raises(ValueError, match="63 features"):
        ArtClassifier(digits_clf).predict(np.ones((1, 63)))
