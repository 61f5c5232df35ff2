"""Fits, against SciPy on the public likelihood, scikit-learn, closed forms and known truths."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import gramian as gm
from catalogue import each_kernel
from internals import chosen_solver


def wave(n=50, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(0, 10, n))
    return x, np.sin(x) + noise * rng.standard_normal(n)


def left_to_gain(prior, objective):
    """What an optimiser without derivatives adds to the objective, near this prior."""
    result = optimize.minimize(
        lambda theta: -objective(prior.with_theta(theta)),
        prior.theta,
        method="Nelder-Mead",
        bounds=[(value - 1, value + 1) for value in prior.theta],
        options={"maxfev": 120},
    )
    return -result.fun - objective(prior)


@each_kernel
def test_every_kernel_reaches_a_summit(kernel, rng):
    X = rng.random((40, 3))
    y = gm.GP(kernel).sample(X, rng=rng) + 0.2 * rng.standard_normal(40)
    start = gm.GP(kernel, noise=0.04, mean=0.0)
    post = start.fit(X, y)
    assert post.fit_report.converged
    assert post.log_evidence >= start.log_likelihood(X, y)
    assert_allclose(post.fit_report.value, post.log_evidence, atol=1e-4)
    assert left_to_gain(post.prior, lambda gp: gp.log_likelihood(X, y)) < 0.01


def test_it_agrees_with_scikit_learn(rng):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    X = rng.random((260, 2))
    y = np.sin(6 * X[:, 0]) * X[:, 1] + 0.1 * rng.standard_normal(260)
    theirs = GaussianProcessRegressor(1.0 * kernels.RBF([1, 1]) + kernels.WhiteKernel(0.1)).fit(
        X, y
    )
    ours = gm.GP(gm.RBF([1, 1]), mean=0.0).fit(X, y)
    assert_allclose(ours.log_evidence, theirs.log_marginal_likelihood_value_, atol=1e-4)
    assert_allclose(ours.prior.theta, theirs.kernel_.theta, atol=0.01)


def test_the_mirror_fits_alike():
    x, y = wave()
    ours, mirror = (GP(gm.RBF()).fit(x, y) for GP in (gm.GP, gm.reference.GP))
    assert_allclose(ours.prior.theta, mirror.prior.theta, atol=1e-5)


@pytest.mark.parametrize(("objective", "lost"), [("ml", 0), ("reml", 2)])
def test_the_noise_of_a_linear_regression(objective, lost):
    x, y = wave()
    squares = np.polyfit(x, y, 1, full=True)[1][0]
    post = gm.GP(gm.Constant(0), mean="linear").fit(x, y, objective)
    assert_allclose(post.prior.noise, squares / (len(x) - lost), rtol=1e-6)


def borehole(U):
    low = np.array([0.05, 100, 63070, 990, 63.1, 700, 1120, 9855])
    high = np.array([0.15, 50000, 115600, 1110, 116, 820, 1680, 12045])
    rw, r, Tu, Hu, Tl, Hl, L, Kw = (low + U * (high - low)).T
    log = np.log(r / rw)
    return 2 * np.pi * Tu * (Hu - Hl) / (log * (1 + 2 * L * Tu / (log * rw**2 * Kw) + Tu / Tl))


def test_intervals_from_twelve_runs_of_eight_inputs(rng):
    Q, covered = rng.random((300, 8)), []
    for X in rng.random((12, 12, 8)):
        low, high = gm.fit(X, borehole(X)).predict(Q, include_noise=True).interval(0.95)
        covered.append((low < borehole(Q)) & (borehole(Q) < high))
    assert np.mean(covered) > 0.9


@settings(max_examples=15)
@given(st.lists(st.integers(-140, 140), min_size=3, max_size=3), st.sampled_from([3, 20, 300]))
def test_units_do_not_matter(powers, n):
    rng = np.random.default_rng(n)
    X, Q, units = rng.random((n, 2)), rng.random((9, 2)), 10.0 ** np.array(powers)
    y = np.sin(5 * X[:, 0]) + X[:, 1] + 0.1 * rng.standard_normal(n)
    plain = gm.fit(X, y).predict(Q)
    scaled = gm.fit((X + 50) * units[:2], (y - 7) * units[2]).predict((Q + 50) * units[:2])
    assert_allclose(scaled.mean / units[2] + 7, plain.mean, atol=1e-3)
    assert_allclose(scaled.std / units[2], plain.std, rtol=1e-2)


@pytest.mark.parametrize("start", [gm.RBF(1e-9), 1e-40 * gm.RBF(1e30), 1e40 * gm.RBF(1.7)])
def test_starts_that_are_far_off(start):
    x, y = wave()
    best = gm.GP(gm.RBF()).fit(x, y, restarts=5).log_evidence
    assert_allclose(gm.GP(start, noise=1e20).fit(x, y).log_evidence, best, atol=1e-4)


def test_restarts_are_seeded_and_never_lose(rng):
    X, y, gp = rng.random((12, 5)), rng.random(12), gm.GP(gm.RBF(np.ones(5)))
    first, second = (gp.fit(X, y, restarts=4, rng=3) for _ in range(2))
    assert first.prior == second.prior
    assert first.fit_report.value >= gp.fit(X, y).fit_report.value


@pytest.mark.parametrize("kernel", [gm.Periodic(), gm.Cosine(), gm.RBF() * gm.Periodic()], ids=repr)
def test_a_period_is_found(kernel, rng):
    t = rng.uniform(0, 3000, 120)
    post = gm.GP(kernel).fit(t, np.exp(np.sin(2 * np.pi * t / 365)) + rng.normal(0, 0.1, 120))
    periods = [value for name, value in post.prior.parameters.items() if name.endswith(".period")]
    assert_allclose(periods, 365, rtol=0.01)


def test_detail_that_a_subset_takes_for_noise(rng):
    x = rng.random(520)
    y = gm.GP(gm.RBF(0.002)).sample(x, rng=rng) + rng.normal(0, 0.5, 520) + 8 * x
    assert gm.GP(gm.RBF()).fit(x, y).prior.parameters["rbf.length_scale"] < 0.02


def test_summands_that_start_alike_part(rng):
    x, same = np.linspace(0, 100, 400), gm.RBF()
    y = gm.GP(9 * gm.RBF(15) + gm.RBF(0.7)).sample(x, rng=rng) + rng.normal(0, 0.05, 400)
    lengths = np.sort(np.exp(gm.GP(same + same).fit(x, y).prior.theta[[1, 3]]))
    assert_allclose(np.log(lengths), np.log([0.7, 15]), atol=0.6)


@pytest.mark.parametrize(
    ("kernel", "constants"),
    [
        (gm.RBF() + 2 * gm.Matern() + 3, 3),
        ((gm.RBF() + gm.Linear()) * gm.Matern(), 2),
        ((1 + gm.Linear()) ** 2, 2),
        (gm.Fixed(1) * (gm.RBF() + gm.Matern()), 0),
    ],
    ids=repr,
)
def test_amplitudes_are_added_once(kernel, constants):
    x, y = wave(25)
    fitted = gm.GP(kernel).fit(x, y).prior
    assert sum(name.startswith("constant") for name in fitted.parameters) == constants
    assert list(fitted.fit(x, y).prior.parameters) == list(fitted.parameters)


def test_what_is_held_stays():
    x, y = wave()
    post = gm.GP(gm.Fixed(0.3) * gm.RBF(), noise=gm.Fixed(0.07), mean=0.5).fit(x, y)
    assert (post.prior.kernel.parts[0].value, post.prior.noise, post.prior.mean) == (0.3, 0.07, 0.5)
    assert left_to_gain(post.prior, lambda gp: gp.log_likelihood(x, y)) < 1e-5
    whole = gm.GP(gm.Fixed(0.3) * gm.RBF(gm.Fixed(2)), noise=gm.Fixed(0.07), mean=0.5)
    assert whole.fit(x, y).prior == whole
    assert_allclose(whole.fit(x, y).fit_report.value, whole.log_likelihood(x, y), atol=1e-6)


@pytest.mark.parametrize("kernel", [gm.RBF(), gm.Matern(nu=1.5), gm.Matern(nu=2.5)], ids=repr)
def test_jitter_does_not_stand_in_for_zero_noise(kernel):
    x, y = wave()
    assert_allclose(gm.GP(kernel, noise=0).fit(x, y + x).predict_mean(x), y + x, atol=1e-6)


def test_bounds_are_kept_and_reported():
    kernel = gm.Param(5, bounds=(4, 6)) * gm.RBF(gm.Param(0.3, bounds=(None, 0.5)))
    post = gm.GP(kernel, noise=gm.Param(0.5, bounds=(0.1, None))).fit(*wave())
    assert list(post.prior.parameters.values()) == pytest.approx([4, 0.5, 0.1], rel=1e-8)
    assert post.prior.log_prior() == 0
    assert post.fit_report.at_lower == ("constant.value", "noise")
    assert post.fit_report.at_upper == ("rbf.length_scale",)
    assert "upper bound: rbf.length_scale" in repr(post)


def test_priors_give_the_mode_of_log_prior_and_likelihood():
    x, y = wave()
    length = gm.Param(0.3, prior=stats.gamma(20, scale=0.02))
    gp = gm.GP(gm.RBF(length), noise=gm.Param(9, prior=stats.uniform(0.1, 1)))
    fitted = gp.fit(x, y).prior
    assert np.isfinite(fitted.log_prior())
    assert left_to_gain(fitted, lambda gp: gp.log_likelihood(x, y) + gp.log_prior()) < 1e-4


def test_one_length_for_unlike_columns_is_reported(rng):
    X, y = rng.random((20, 2)), rng.random(20)
    assert gm.GP(gm.RBF()).fit(X * [1, 1e3], y).fit_report.mixed_spreads == ("rbf.length_scale",)
    assert not gm.GP(gm.RBF()).fit(X, y).fit_report.mixed_spreads
    assert not gm.fit(X * [1, 1e3], y).fit_report.mixed_spreads


def test_known_variances(rng):
    x, clean = wave(noise=0)
    y_var = rng.uniform(0.001, 0.2, 50)
    y = clean + np.sqrt(y_var) * rng.standard_normal(50)
    fitted = gm.GP(gm.RBF(), noise=0).fit(x, y, y_var=y_var).prior
    assert fitted.noise == 0
    assert left_to_gain(fitted, lambda gp: gp.log_likelihood(x, y, y_var=y_var)) < 1e-5


def test_each_target_gets_its_own_scale():
    x, y = wave()
    alone, together = (
        gm.GP(gm.RBF()).fit(x, y),
        gm.GP(gm.RBF()).fit(x, np.c_[y, 1e6 * y, 0 * y + 2]),
    )
    p, q = alone.predict([3.3, 11]), together.predict([3.3, 11])
    assert_allclose(q.mean, np.c_[p.mean, 1e6 * p.mean, [2, 2]], rtol=1e-3)
    assert_allclose(q.std, np.c_[p.std, 1e6 * p.std, [0, 0]], rtol=1e-3, atol=1e-7)
    scales = together.prior.fit(x, np.c_[y, 2 * y], y_var=[[0.001, 0.004]]).prior.scales
    assert_allclose(scales, [0.5, 2], rtol=1e-3)


@pytest.mark.parametrize("noise", [1e-3, 1e-5])
def test_a_small_noise_is_resolved(noise):
    assert 0.7 < gm.GP(gm.RBF()).fit(*wave(200, noise)).prior.noise ** 0.5 / noise < 1.4


@pytest.mark.parametrize("repeats", [1, 20])
def test_exact_data(repeats):
    x, q = np.tile(np.linspace(0, 6, 14), repeats), np.linspace(0, 6, 99)
    one, averaged = (gm.fit(x, np.sin(x), average=average) for average in (False, True))
    assert_allclose(one.predict_mean(x), np.sin(x), atol=1e-5)
    assert averaged.predict(x).std.max() < 0.01
    for post in one, averaged:
        assert (np.abs(post.predict_mean(q) - np.sin(q)) < 3 * post.predict(q).std + 1e-5).all()


@given(st.integers(1, 6), st.integers(1, 3), st.integers(1, 4), st.integers(0, 99))
def test_tiny_data_with_ties(n, d, levels, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(levels, size=(n, d)), rng.integers(levels, size=n)
    for post in gm.fit(X, y), gm.GP(gm.RBF(), mean="linear").fit(X, y):
        p = post.predict(X + 0.5)
        assert np.isfinite([p.mean, p.std]).all()
        counted = np.unique(np.c_[X, y], axis=0, return_index=True)[1]
        rows = counted if post.fit_report.copies_count_once else slice(None)
        assert_allclose(post.predict_mean(X[rows]).mean(), y[rows].mean(), atol=1e-4)


def test_no_data_gives_the_prior():
    assert_allclose(gm.GP(2 * gm.RBF()).fit([], []).predict([0.5]).var, 2)


@pytest.mark.parametrize("solver", [None, gm.Dense(), gm.Vecchia(15), gm.Inducing(40)], ids=repr)
def test_solvers_reach_their_own_summit_and_condition_on_it(solver):
    x, y = wave(600)
    post = gm.GP(gm.Matern(nu=2.5), solver=solver).fit(x, y)
    assert post.prior.solver == solver
    assert_array_equal(post.predict_mean(x[:9]), post.prior.condition(x, y).predict_mean(x[:9]))
    chosen = gm.GP(post.prior.kernel, post.prior.noise, "constant", chosen_solver(post))
    assert left_to_gain(chosen, lambda gp: gp.log_likelihood(x, y)) < 0.05


def test_a_long_series_with_two_scales(rng):
    t = np.sort(rng.uniform(0, 5000, 20000))
    truth = gm.GP(gm.SHO(3, 4) + 4 * gm.Matern(40), noise=0.25)
    y = truth.sample(t, rng=rng, include_noise=True)
    fitted = gm.GP(gm.SHO() + gm.Matern()).fit(t * 86400, y)
    assert fitted.log_evidence > truth.log_likelihood(t, y)


def test_the_report_is_a_value_that_pickles():
    post = gm.fit(*wave(noise=0))
    assert pickle.loads(pickle.dumps(post)).fit_report == post.fit_report
    assert eval(repr(post.fit_report), {"FitReport": gm.FitReport}) == post.fit_report
    assert post.fit_report.at_bounds == ("noise",)
    with pytest.raises(AttributeError, match="immutable"):
        post.fit_report.converged = False


def test_fits_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: gm.fit(*wave()).prior, range(4)))) == 1


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"objective": "map"}, ValueError, "objective"),
        ({"restarts": -1}, ValueError, "restarts"),
        ({"progress": "yes"}, TypeError, "progress"),
        ({"y": None}, TypeError, "y must hold"),
        ({"y": [1, np.nan]}, ValueError, "NaN at index 1"),
        ({"y": [1e200, 3e200]}, ValueError, "Rescale y"),
        ({"client": object()}, NotImplementedError, "Dask"),
    ],
)
def test_bad_arguments(arguments, error, text):
    with pytest.raises(error, match=text):
        gm.fit(**{"X": [0, 1], "y": [1, 2], **arguments})


@pytest.mark.parametrize("noise", [None, 0, gm.Fixed(1e-30)], ids=repr)
@pytest.mark.filterwarnings("ignore::gramian.JitterWarning")
def test_repeats_of_exact_data_do_not_shrink_the_amplitude(noise):
    x, gp = np.linspace(0, 1, 10), gm.GP(gm.Matern(nu=2.5), noise)
    y = np.sin(20 * x) + np.cos(7 * x)
    once, often = gp.fit(x, y), gp.fit(np.tile(x, 20), np.tile(y, 20))
    assert_allclose(often.predict([0.5, 2]).std, once.predict([0.5, 2]).std, rtol=0.15)


@pytest.mark.parametrize("kernel", [gm.Linear(), gm.Linear() + gm.RBF()], ids=repr)
def test_a_linear_kernel_far_from_the_origin(kernel):
    x, y = wave()
    post = gm.GP(kernel).fit(2000 + x, 3 * x + y / 10)
    assert_allclose(post.predict_mean([2040]), 120, rtol=0.02)


@pytest.mark.parametrize(("count", "error", "wild"), [(1, 1e6, 1), (30, 1e5, 1), (30, 1e15, 0)])
def test_points_with_huge_errors_take_no_part(count, error, wild, rng):
    x, y = wave()
    y_var, bad = np.full(50, 0.005), rng.permutation(50) < count
    y_var[bad], y[bad] = error**2, wild * error * rng.standard_normal(count)
    gp = gm.GP(gm.RBF())
    whole, rest = gp.fit(x, y, y_var=y_var), gp.fit(x[~bad], y[~bad], y_var=0.005)
    assert_allclose(whole.predict_mean(x), rest.predict_mean(x), atol=2e-3)
    assert_allclose(whole.predict(x).std, rest.predict(x).std, rtol=0.02)


@pytest.mark.parametrize(
    ("prior", "text"),
    [(stats.lognorm(-1), "does not allow"), (stats.lognorm(1, scale=[1, 2]), "a Param for each")],
)
def test_priors_that_are_no_density_of_one_number(prior, text):
    with pytest.raises(ValueError, match=text):
        gm.Param(1, prior=prior)


def test_a_kernel_that_holds_a_large_offset():
    x, y = wave()
    post = gm.GP(gm.RBF() + 1, mean=0).fit(x, y + 3e4)
    assert_allclose(
        post.predict_mean(x) - 3e4, gm.GP(gm.RBF()).fit(x, y).predict_mean(x), atol=0.02
    )


def test_a_shrunken_amplitude_does_not_hide_that_the_data_are_exact():
    x = np.linspace(0, 1, 8000)
    post = gm.GP(gm.Matern(nu=2.5)).fit(x, np.sin(6 * x))
    assert post.prior.parameters["constant.value"] > 0.1


@pytest.mark.parametrize("wild", [1e6, -1e9, 1e30])
@pytest.mark.parametrize(("n", "d", "count"), [(15, 1, 1), (100, 3, 1), (300, 2, 20)])
def test_wild_inputs_do_not_flatten_the_default_fit(n, d, count, wild, rng):
    X, Q = rng.random((n, d)), rng.random((50, d))
    y = np.sin(6 * X[:, 0]) + X.sum(axis=1) + rng.normal(0, 0.05, n)
    X[:count] *= wild
    one_model = {"kernel": gm.Matern(np.ones(d), 2.5), "average": False}
    whole, rest = (gm.fit(X[first:], y[first:], **one_model) for first in (0, count))
    assert_allclose(whole.predict_mean(Q), rest.predict_mean(Q), atol=0.05)
    p = gm.fit(X[count:], y[count:]).predict(Q)
    assert (np.abs(gm.fit(X, y).predict_mean(Q) - p.mean) < np.maximum(p.std, 0.05)).all()


def test_a_wild_time_does_not_hide_a_period(rng):
    t = rng.uniform(0, 3000, 120)
    y = np.sin(2 * np.pi * t / 91) + rng.normal(0, 0.1, 120)
    t[0] = 1e12
    assert_allclose(gm.GP(gm.RBF() * gm.Cosine()).fit(t, y).prior.theta[2], np.log(91), atol=0.01)


@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("kernel", [gm.Linear(), (1 + gm.Linear()) ** 2], ids=repr)
def test_an_exact_target_lies_within_its_intervals(kernel, targets, rng):
    X = rng.random((90, 2))
    Y = np.c_[X @ [3, -1], np.sin(4 * X) + rng.normal(0, 0.2, (90, 2))][:, :targets]
    p = gm.GP(kernel).fit(X, Y).predict(X, include_noise=True)
    assert np.square((p.mean - Y) / p.std).mean(axis=0).max() < 1.1


def test_the_ends_of_float64():
    gp = gm.GP(gm.SHO() + gm.Matern(nu=0.5))
    assert gp.fit([1.0], [5e-324]).predict([0.0]).std < 1e-140
    with pytest.raises(ValueError, match="column 0 of X spans"):
        gp.fit([-1.7e308, 0, 1.7e308], [1, 2, 0])


def test_a_custom_function_is_not_asked_again_for_the_same_square(rng):
    X, sizes = rng.random((300, 2)), []
    y = np.sin(4 * X[:, 0]) + 0.1 * rng.standard_normal(300)

    def function(A, B):
        sizes.append(len(A) * len(B))
        return gm.gram(gm.RBF(0.5), A, B)

    custom, plain = (gm.GP(2 * k, 0.1) for k in (gm.Custom(function), gm.RBF(gm.Fixed(0.5))))
    found = custom.log_likelihood_and_gradient(X, y)[1]
    assert sizes == [300**2]
    assert_allclose(found, plain.log_likelihood_and_gradient(X, y)[1])
    post = custom.fit(X, y)
    assert sizes.count(300**2) <= 5 < post.fit_report.evaluations
    assert_allclose(post.log_evidence, plain.fit(X, y).log_evidence, atol=1e-3)
    sizes.clear()
    post.prior.condition(X, y), post.prior.condition(X, y)
    assert sizes == [300**2] * 2


@pytest.mark.parametrize("dry", [0, 4])
def test_zeros_among_replicates_are_no_copies(dry):
    rng, x = np.random.default_rng(0), np.repeat(np.arange(6.0), 20)
    y = (rng.random(120) < 0.2) * rng.exponential(5, 120) * (x >= dry)
    post = gm.fit(x, y, average=False)
    assert not post.fit_report.copies_count_once
    assert post.predict_mean(x).mean() == pytest.approx(y.mean(), rel=0.1)


def test_copies_with_gaps_count_once():
    x = np.arange(12.0)
    Y = np.c_[np.where(x < 4, np.nan, np.sin(x)), np.cos(x)]
    post = gm.fit(np.r_[x, x[:3]], np.r_[Y, Y[:3]], kernel=gm.Outputs() * gm.RBF(), average=False)
    assert post.fit_report.copies == 3
