"""Averaged fits, against quadrature and importance sampling of the documented posterior."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gramian as gm
from gramian._fitting import averaging, stderr
from gramian._fitting.space import SearchSpace
from gramian._fitting.targets import Targets
from gramian._inference.latent import Evidence
from gramian._inference.observations import observe
from gramian._isa import core
from gramian._kernels.data_scales import DataScales

RNG = np.random.default_rng(2)
X, Q = RNG.random((10, 2)) * [1, 300], RNG.random((7, 2)) * [1, 300]
y = np.sin(4 * X[:, 0]) + X[:, 1] / 400 + 0.2 * RNG.standard_normal(10)
MATERN = gm.Matern([1, 300], 2.5)


@pytest.fixture
def long_chains(monkeypatch):
    monkeypatch.setattr(averaging, "_EVALUATIONS_FOR_A_PARAMETER", 6000)
    monkeypatch.setattr(averaging, "_EVALUATIONS", 6000)
    monkeypatch.setattr(averaging, "_DRAWS", 150)


def assert_same_distribution(draws, grid, log_weights):
    """The members' quartiles of each column have about those probabilities under the weights."""
    weights = np.exp(log_weights - log_weights.max())
    for probability in 0.25, 0.5, 0.75:
        below = weights @ (grid < np.quantile(draws, probability, axis=0)) / weights.sum()
        assert_allclose(below, probability, atol=0.07)


def test_the_default_posterior_is_the_documented_one(long_chains, rng):
    count, n = 2**15, len(y)
    U = stats.qmc.Sobol(5, seed=0).random(count)
    level, spread = stats.norm.ppf(U[:, :1], 0, 1.2), stats.halfnorm.ppf(U[:, 1:2])
    logs = np.log(2**0.5 * X.std(axis=0)) + level + spread * stats.t.ppf(U[:, 2:4], 3)
    logs, ratios = logs.clip(-30, 30), 1e-5 * 1e7 ** U[:, 4]
    r = np.sqrt(5 * np.exp(-2 * logs) @ np.square(X - X[:, None]).reshape(-1, 2).T)
    K = ((1 + r + r**2 / 3) * np.exp(-r)).reshape(-1, n, n) + ratios[:, None, None] ** 2 * np.eye(n)
    L, B = np.linalg.cholesky(K), np.c_[y, np.ones(n)]
    whitened = np.linalg.solve(L, np.broadcast_to(B, (count, n, 2)))
    (yy, yh), (_, hh) = np.einsum("kia,kib->abk", whitened, whitened)
    misfit, u = yy - yh**2 / hh, ratios / 0.3
    log_weights = np.log((u + 0.03) / (1 + u**2)) - np.log(np.einsum("kii->ki", L)).sum(axis=1)
    log_weights -= (np.log(hh) + (n - 1) * np.log(misfit)) / 2
    amplitudes = np.log(misfit / rng.chisquare(n - 1, count))
    grid = np.c_[amplitudes, logs, amplitudes + 2 * np.log(ratios), logs @ [1, -1]]
    theta = np.array([member.prior.theta for member in gm.fit(X, y, kernel=MATERN).members])
    assert_same_distribution(np.c_[theta, theta[:, 1] - theta[:, 2]], grid, log_weights)


def test_a_model_of_ones_own_with_its_priors_and_bounds(long_chains):
    length = gm.Param(0.3, bounds=(0.2, None), prior=stats.gamma(2, scale=0.2))
    noise = gm.Param(0.1, prior=stats.uniform(0.02, 0.3))
    gp = gm.GP(gm.Fixed(1) * gm.RBF(length, dims=0), noise, mean=0.5)
    grid = stats.qmc.scale(
        stats.qmc.Sobol(2, seed=0).random(1024), *np.log([[0.2, 0.02], [2, 0.32]])
    )
    density = gp.log_posterior(X, y)
    theta = np.array([member.prior.theta for member in gp.fit(X, y, average=True).members])
    assert_same_distribution(theta, grid, np.array(list(map(density, grid))))
    assert all(np.isfinite(gp.with_theta(each).log_prior()) for each in theta)


def test_a_bounded_amplitude_stays_within_its_bounds():
    post = gm.fit(X, y, kernel=gm.Param(1, bounds=(0.9, 1.1)) * gm.RBF([1, 100]))
    amplitudes = [member.prior.parameters["constant.value"] for member in post.members]
    assert 0.9 <= min(amplitudes) < 1 < max(amplitudes) <= 1.1


@pytest.mark.parametrize("y_var", [None, 0.01])
def test_the_gradient_of_the_default_prior(y_var, rng):
    kernel = gm.RBF([1, 1]) * (gm.Periodic(dims=0) + gm.Matern()) + (2 * gm.Linear()) ** 2
    data = observe(X, y, y_var)
    space = SearchSpace(gm.GP(kernel)._model, Targets("constant", data), DataScales(X), True)
    flat = Evidence(0.0, lambda scales: (np.zeros(len(space.vector.all)), None))
    likelihood = core.LikelihoodFunction(lambda values: flat)
    objective = core.Objective(space.compiled(), likelihood, None, False, 0.0, lambda count: None)
    x = np.array([each.smooth for each in space.ranges]) + rng.standard_normal(len(space.low))
    after, before = (
        [objective.at(x + h, None, False)[0] for h in step * np.eye(len(x))]
        for step in (1e-5, -1e-5)
    )
    assert_allclose(objective.at(x, None, True)[1], np.subtract(after, before) / 2e-5, atol=1e-7)


def test_members_follow_the_seed_and_not_the_threads(rng):
    points, threads = rng.random((60, 3)), gm.get_num_threads()
    values, found = np.sin(3 * points).sum(axis=1), []
    try:
        for count, seed in (1, 0), (3, 0), (3, 1):
            gm.set_num_threads(count)
            found.append([each.prior for each in gm.fit(points, values, rng=seed).members])
    finally:
        gm.set_num_threads(threads)
    assert found[0] == found[1] != found[2]


@pytest.mark.parametrize(("n", "solver"), [(1000, None), (300, gm.Vecchia())])
def test_ample_data_leave_one_member(n, solver, rng):
    points = rng.random((n, 2))
    values = np.sin(5 * points[:, 0]) + rng.normal(0, 0.1, n)
    post = gm.fit(points, values, kernel=MATERN, solver=solver)
    assert post.members == (post,)


@pytest.mark.parametrize("y_var", [None, [[1e-3, 1e3]]])
def test_targets_in_different_units_are_averaged_alike(y_var):
    post = gm.fit(X, np.c_[y, 1e3 * y], y_var=y_var, kernel=MATERN)
    p = post.predict(Q)
    assert len({member.prior.scales for member in post.members}) > 10
    assert_allclose(p.mean[:, 1] / 1e3, p.mean[:, 0], atol=0.01)
    assert_allclose(p.std[:, 1] / 1e3, p.std[:, 0], rtol=0.25)


def test_parts_of_the_default_model_can_be_replaced():
    post = gm.fit(X, y, kernel=gm.RBF([1, 1]), noise=0, mean="linear")
    assert len(post.members) > 1
    for member in post.members:
        assert (member.prior.noise, member.prior.mean) == (0, "linear")
        assert "rbf.length_scale[1]" in member.prior.parameters
    assert_allclose(post.predict_mean(X), y, atol=1e-6)
    assert_array_equal(post.alpha, post.prior.condition(X, y).alpha)
    with pytest.raises(TypeError, match="average"):
        gm.fit(X, y, average="no")


def test_copied_rows_count_once_and_keep_their_places(tmp_path):
    rows = np.r_[0:4, 1, 4:10, 1, 9]
    gm.save(gm.fit(X[rows], y[rows]), tmp_path / "model.npz")
    once, post = gm.fit(X, y), gm.load(tmp_path / "model.npz")
    assert_allclose(post.predict(Q).interval(), once.predict(Q).interval())
    assert_allclose(post.loo().interval(), np.array(once.loo().interval())[:, rows])
    assert_allclose(np.bincount(rows, post.alpha), once.alpha)
    assert_allclose(post.explain(Q).weights @ y[rows], once.explain(Q).weights @ y)
    later = post.condition(Q[:2]).condition(Q[2:3], [0.5])
    assert_array_equal(later.X, np.r_[X[rows], Q[2:3], Q[:2]])
    assert_array_equal(later.members[0].y, np.r_[y[rows], 0.5])
    assert "3 rows copy another in X and y, and copies count once" in repr(post)
    own = gm.GP(gm.RBF(), gm.Fixed(0.1)).fit(X[rows], y[rows]).fit_report
    assert (own.copies, own.copies_count_once, once.fit_report.copies) == (3, False, 0)
    assert gm.fit(X[rows], y[rows], y_var=np.arange(13) / 99).fit_report.copies == 0


def test_repeated_measurements_on_a_coarse_scale_all_count(rng):
    dose = np.arange(5.0).repeat(50)
    responded = rng.random(250) < 0.1 + 0.2 * dose
    post = gm.fit(dose, responded)
    assert (post.fit_report.copies, post.fit_report.copies_count_once) == (240, False)
    assert_allclose(post.predict_mean([0, 4]), [0.1, 0.9], atol=0.12)


@pytest.mark.parametrize("solver", [None, gm.Vecchia(20)], ids=repr)
@pytest.mark.parametrize("targets", [1, 2])
def test_standard_errors_are_the_likelihoods_own(solver, targets, rng):
    x = np.sort(rng.uniform(0, 10, 80))
    Y = (np.sin(x)[:, None] + rng.normal(0, 0.1, (80, targets))) * [30, 2][:targets]
    post = gm.GP(gm.Matern(nu=2.5), solver=solver).fit(x, Y)
    density, theta = post.prior.log_posterior(x, Y), post.prior.theta
    slopes = [
        density.value_and_gradient(theta + h)[1] for h in np.kron([[1], [-1]], np.eye(3) / 1e4)
    ]
    hessian = np.subtract(slopes[3:], slopes[:3]) / 2e-4
    expected = np.exp(theta) * np.sqrt(np.linalg.inv(hessian).diagonal())
    assert list(post.fit_report.stderr) == list(post.prior.parameters)
    assert_allclose(list(post.fit_report.stderr.values()), expected, rtol=0.03)


def test_the_average_information_stands_in_for_a_costly_hessian(monkeypatch, rng):
    points = rng.random((300, 2))
    z = gm.GP(gm.Matern([0.1, 0.2], nu=2.5), 0.05).sample(points, rng=rng, include_noise=True)
    exact = gm.fit(points, z, average=False).fit_report.stderr
    monkeypatch.setattr(stderr, "_INFORMATION_FROM", 0)
    quick = gm.fit(points, z, average=False).fit_report.stderr
    assert quick != exact
    assert_allclose(list(quick.values()), list(exact.values()), rtol=0.15)


@pytest.mark.parametrize("n", [50, 400])
def test_standard_errors_of_a_noise_and_a_period_in_closed_form(n, rng):
    t = np.linspace(0, 1e4, n) + rng.uniform(0, 1e4 / n, n)
    period = 7e4 / n
    z = 3 * np.sin(2 * np.pi * t / period) + rng.normal(0, 0.1, n)
    post = gm.GP(gm.Cosine(period), solver=gm.Dense()).fit(t, z)
    errors, noise = post.fit_report.stderr, post.prior.noise
    assert_allclose(errors["noise"], noise * (2 / n) ** 0.5, rtol=0.05)
    frequency = (2 * noise / n) ** 0.5 / (3 * t.std())  # the Cramér-Rao bound
    assert_allclose(errors["cosine.period"], frequency * period**2 / (2 * np.pi), rtol=0.1)


def test_the_table_and_its_html_keep_names_as_text(tmp_path):
    names = ["<script>alert(1)</script>", "$a$\n\x1b[2J"]
    noise = gm.Param(0.5, bounds=(0.5, 1), name="<b>")
    post = gm.fit(pd.DataFrame(X, columns=names), y, kernel=MATERN, noise=noise, mean="linear")
    text, html = repr(post), post._repr_html_()
    value, error = (
        f"{each['matern.length_scale[0]']:.4g}"
        for each in (post.prior.parameters, post.fit_report.stderr)
    )
    rows = [line.split() for line in text.splitlines()]
    assert ["matern.length_scale[0]", f"({names[0]})", value, error] in rows
    assert ["<b>", "0.5", "on", "a", "bound"] in rows
    assert ["trend", f"({names[0]})", f"{post.trend.coef[1]:.4g}"] in [row[:3] for row in rows]
    assert "\x1b" not in text + html
    assert "&lt;script&gt;alert(1)" in html
    assert "<script" not in html
    assert "<b>" not in html
    gm.save(post, tmp_path / "model.npz")
    assert repr(gm.load(tmp_path / "model.npz")) == text


def test_weights_that_degenerate_are_reported_once():
    own = np.random.default_rng(0)
    x = own.uniform(0, 10, 220)
    y = np.sin(2 * x) + 0.1 * own.standard_normal(220)
    with pytest.warns(gm.ModelWarning, match="Fit again") as found:
        gm.fit(x[:6], y[:6]).condition(x[6:206], y[6:206]).condition(x[206:], y[206:])
    assert len(found) == 1
