"""The parameter vector: transforms, ties, and their gradients."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gramian as gm
from gramian._isa import core
from gramian._parameters import ParameterVector, positive, real

t = np.linspace(0, 40, 300)


def tied(period=3.0, **options):
    p = gm.Param(period, name="rotation", **options)
    return gm.SHO(p, 5) + gm.SHO(p / 2, 5)


def test_a_named_parameter_is_one_element_of_theta():
    gp = gm.GP(tied(), 0.1)
    assert list(gp.parameters) == ["rotation", "sho_1.quality", "sho_2.quality", "noise"]
    moved = gp.with_parameters({"rotation": 8})
    assert [part.period for part in moved.kernel.parts] == [8, 4]
    assert moved.kernel == tied(8.0) == eval(repr(moved.kernel), vars(gm))
    assert pickle.loads(pickle.dumps(moved)) == moved


def test_its_gradient_sums_over_its_uses_and_its_prior_counts_once():
    gp, y = gm.GP(tied(prior=stats.lognorm(1)), 0.1), np.sin(2 * t)
    steps = 1e-6 * np.eye(4)
    ends = [[gp.with_theta(gp.theta + s).log_likelihood(t, y) for s in h] for h in (steps, -steps)]
    assert_allclose(gp.log_likelihood_and_gradient(t, y)[1], np.subtract(*ends) / 2e-6, rtol=1e-5)
    assert_allclose(gp.log_prior(), stats.norm.logpdf(np.log(3)))


@pytest.mark.parametrize("solver", [None, gm.Dense()], ids=repr)
def test_a_period_and_its_half_are_fitted_as_one(solver):
    y = gm.GP(tied(3.6), 0.01).sample(t, rng=0, method="cholesky", include_noise=True)
    fitted = gm.GP(tied(), solver=solver).fit(t, y).prior
    assert_allclose(fitted.parameters["rotation"], 3.6, rtol=0.1)
    assert np.abs(fitted.log_likelihood_and_gradient(t, y)[1]).max() < 0.05


@pytest.mark.parametrize("unit", [1, 1e5])
def test_a_noise_that_follows_an_amplitude(unit, rng):
    size = gm.Param(1, name="size")
    y = unit * (np.sin(t) + 0.1 * rng.standard_normal(300))
    fitted = gm.GP(size * gm.RBF(), size / 100).fit(t, y).prior
    assert_allclose(fitted.noise, fitted.parameters["size"] / 100)
    assert np.abs(fitted.log_likelihood_and_gradient(t, y)[1]).max() < 0.01


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tied(3.0) + tied(4.0), "'rotation' are one parameter"),
        (lambda: gm.RBF(gm.Param(1, name="noise")), "'noise' is already the name"),
        (lambda: gm.RBF(2 * gm.Param(1)), "name="),
        (lambda: gm.RBF(-2 * gm.Param(1, name="p")), "positive"),
        (lambda: gm.RBF(gm.Param(1, bounds=(-1, 2))), "bounds"),
    ],
)
def test_contradictions_are_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gm.GP(build(), 0.1).parameters  # noqa: B018


def test_real_parameters_are_not_transformed():
    angle = gm.Param(-0.5, bounds=(-1, 1), prior=stats.norm(), name="angle")
    own = [real(angle, "a"), positive(2.0, "b"), real(-3 * angle, "c"), real(gm.Fixed(-1), "d")]
    vector = ParameterVector(kernel=own)
    theta = vector.transformed(vector.parameters)
    assert_allclose(theta, [-0.5, np.log(2)])
    assert_allclose(vector.moved(np.array([0.25, 7])).values, [0.25, 7, -0.75, -1])
    assert_allclose(vector.pull_back(np.array([1.0, 10, 100, 1000])), [-299, 10])
    assert_allclose(vector.log_prior(theta), stats.norm.logpdf(-0.5))
    assert vector.log_prior(np.array([-1.5, 0])) == -np.inf
    links = [(i, source, own[i].factor, own[i].is_real) for i, source in vector.links]
    space = core.SearchSpace(vector.values, links, np.zeros((3, 2)), None, [])
    assert_allclose(space.values_at(np.array([0.25, np.log(7)])), [0.25, 7, -0.75, -1])
