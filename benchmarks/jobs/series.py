"""Series with a Matérn 3/2 kernel or a sum of oscillators, which have a state-space form."""

from functools import partial

import numpy as np

from harness import Job, difference

from .recipes import jax64

VARIANCE, LENGTH, NOISE = 2.0, 1.5, 0.1


def series(n):
    """Sorted times at about fifteen a length scale, values, and as many sorted queries."""
    rng = np.random.default_rng(0)
    t, q = np.sort(rng.uniform(0, n / 10, (2, n)))
    return t, np.sin(t) + 0.3 * rng.standard_normal(n), q


def gramian(task, t, y, q):
    import gramian as gm

    gp = gm.GP(VARIANCE * gm.Matern(LENGTH, nu=1.5), noise=NOISE)

    def predict():
        p = gp.condition(t, y).predict(q)
        return p.mean, p.var

    return {
        "likelihood": partial(gp.log_likelihood, t, y),
        "gradient": partial(gp.log_likelihood_and_gradient, t, y),
        "predict": predict,
    }[task]


def compiled(jax, function, *arguments):
    """A call of the jitted function on arrays that are already JAX's own."""
    function, arguments = jax.jit(function), jax.device_put(arguments)
    return lambda: jax.block_until_ready(function(*arguments))


def by_jax(jax, task, likelihood, t, y):
    function = likelihood if task == "likelihood" else jax.value_and_grad(likelihood)
    return compiled(jax, function, np.log([VARIANCE, LENGTH, NOISE]), t, y)


def celerite2(task, t, y, q):
    """Its Matérn 3/2 is the limit of an oscillator, which a small `eps` comes close to."""
    if task == "likelihood":
        from celerite2 import GaussianProcess, terms

        gp = GaussianProcess(terms.Matern32Term(sigma=VARIANCE**0.5, rho=LENGTH, eps=1e-5))
        diagonal = np.full(len(t), NOISE)

        def run():
            gp.compute(t, diag=diagonal, check_sorted=False)
            return gp.log_likelihood(y)

        return run

    jax = jax64()
    from celerite2.jax import GaussianProcess, terms

    def likelihood(theta, t, y):
        variance, length, noise = jax.numpy.exp(theta)
        gp = GaussianProcess(terms.Matern32Term(sigma=variance**0.5, rho=length, eps=1e-5))
        gp.compute(t, diag=noise, check_sorted=False)
        return gp.log_likelihood(y)

    return by_jax(jax, task, likelihood, t, y)


def tinygp(task, t, y, q):
    jax = jax64()
    from tinygp import GaussianProcess, kernels

    def model(variance, length, noise, t):
        kernel = kernels.quasisep.Matern32(scale=length, sigma=variance**0.5)
        return GaussianProcess(kernel, t, diag=noise, assume_sorted=True)

    if task != "predict":
        return by_jax(
            jax, task, lambda theta, t, y: model(*jax.numpy.exp(theta), t).log_probability(y), t, y
        )

    # Both peers form an n by m matrix for variances at new points. tinygp's are linear in n at the
    # data, so the queries join the data with a huge noise. The merge is not timed.
    order = np.argsort(np.r_[t, q])
    merged = (np.r_[t, q], np.r_[y, 0 * q], np.r_[0 * t + NOISE, 0 * q + 1e14])

    def predict(t, y, noise, queries):
        posterior = model(VARIANCE, LENGTH, noise, t).condition(y, diag=0.0).gp
        return posterior.loc[queries], posterior.variance[queries]

    queries = np.flatnonzero(order >= len(t))
    return compiled(jax, predict, *(part[order] for part in merged), queries)


def tenths(task, t, y, q):
    """The same work on a tenth of the series, ten times over."""
    run = gramian(task, *series(len(t) // 10))

    def repeat():
        for _ in range(9):
            run()
        return run()

    return repeat


def growth(task):
    """The two answers are to different questions, so they are not compared."""
    return Job(
        f"series {task}, n = 1000000 against n = 100000",
        partial(series, 10**6),
        {"gramian": partial(gramian, task), "itself on a tenth, ten times": partial(tenths, task)},
        target=0.77,  # 13 times the time
        error=None,
    )


def as_arrays(task, result):
    return tuple(map(np.asarray, result if task in ("gradient", "predict") else (result,)))


def job(task, n, target, peers):
    return Job(
        f"series {task}, n = {n}",
        partial(series, n),
        {run.__name__: partial(run, task) for run in (gramian, *peers)},
        target=target,
        # The limit that celerite2 takes costs it half its digits on a long series.
        tolerance=1e-6 if celerite2 in peers else 1e-8,
        digest=partial(as_arrays, task),
    )


def oscillators(n, count, noise, shuffled):
    """A series, its noise, and each oscillator's deviation, period and quality."""
    t, y, q = series(n)
    if noise == 0:  # celerite2 has no jitter, which close times would need
        t = np.arange(n) / 3
        y = np.sin(t)
    order = np.random.default_rng(1).permutation(n) if shuffled else slice(None)
    return (
        t[order],
        y[order],
        q,
        noise,
        np.array([[1 / i, 1 + 2 * i, 1 + i] for i in range(1, count + 1)]),
    )


def gramian_oscillators(task, t, y, q, noise, parts):
    import gramian as gm

    first, *rest = (sigma**2 * gm.SHO(period, quality) for sigma, period, quality in parts.tolist())
    gp, rng = gm.GP(sum(rest, first), noise), np.random.default_rng(0)
    return {
        "likelihood": partial(gp.log_likelihood, t, y),
        "gradient": partial(gp.log_likelihood_and_gradient, t, y),
        "mean": lambda: gp.condition(t, y).predict_mean(q),
        "draw": partial(gp.sample, t, rng=rng, include_noise=True),
    }[task]


def celerite2_oscillators(task, t, y, q, noise, parts):
    if task == "gradient":
        jax = jax64()
        from celerite2.jax import GaussianProcess, terms

        def likelihood(theta, t, y):
            values = jax.numpy.exp(theta)
            each = (
                terms.UnderdampedSHOTerm(sigma=v**0.5, rho=p, Q=Q)
                for v, p, Q in values[:-1].reshape(-1, 3)
            )
            gp = GaussianProcess(terms.TermSum(*each))
            gp.compute(t, diag=values[-1], check_sorted=False)
            return gp.log_likelihood(y)

        theta = np.log(np.append(parts ** [2, 1, 1], noise))
        return compiled(jax, jax.value_and_grad(likelihood), theta, t, y)

    from celerite2 import GaussianProcess, terms

    first, *rest = (terms.SHOTerm(sigma=s, rho=p, Q=Q) for s, p, Q in parts)
    gp, diagonal = GaussianProcess(sum(rest, first)), np.full(len(t), noise)
    finish = {
        "likelihood": gp.log_likelihood,
        "mean": partial(gp.predict, t=q),
        "draw": lambda y: gp.sample(),
    }[task]
    is_sorted = (np.diff(t) >= 0).all()

    def run():
        order = slice(None) if is_sorted else np.argsort(t)
        gp.compute(t[order], diag=diagonal, check_sorted=False)
        return finish(y[order])

    return run


def oscillator_job(task, n, count, noise=NOISE, shuffled=False):
    """Two draws have nothing in common to compare."""
    notes = ", no noise" * (noise == 0) + ", unsorted" * shuffled
    return Job(
        f"series {task}, {count} oscillator{'s' * (count > 1)}{notes}, n = {n}",
        partial(oscillators, n, count, noise, shuffled),
        {
            "gramian": partial(gramian_oscillators, task),
            "celerite2": partial(celerite2_oscillators, task),
        },
        target=2,
        tolerance=1e-7,
        digest=partial(as_arrays, task),
        error=None if task == "draw" else difference,
    )


def appending(afresh, t, y, q):
    """A series gains a point, and is then forecast. Each call starts from the same posterior."""
    import gramian as gm

    gp = gm.GP(VARIANCE * gm.Matern(LENGTH, nu=1.5), NOISE, "constant")
    post, later = gp.condition(t[:-1], y[:-1]), t[-1] + np.arange(1.0, 11)

    def run():
        grown = gp.condition(t, y) if afresh else post.condition(t[-1:], y[-1:])
        forecast = grown.predict(later)
        return grown.log_evidence, forecast.mean, forecast.var

    return run


def append_job(n, target):
    return Job(
        f"series: add one point and forecast, n = {n}",
        partial(series, n),
        {"gramian": partial(appending, False), "gramian afresh": partial(appending, True)},
        target=target,
    )


JOBS = [
    job(task, n, target, peers)
    for task, target, peers in [
        ("likelihood", 3, (celerite2, tinygp)),
        ("gradient", 2, (celerite2, tinygp)),
        ("predict", 2, (tinygp,)),
    ]
    for n in (10**4, 10**5, 10**6)
]
JOBS += map(growth, ("likelihood", "gradient", "predict"))
JOBS += [
    oscillator_job("likelihood", 101, 1),
    oscillator_job("likelihood", 307, 10),
    oscillator_job("likelihood", 20_011, 10),
    oscillator_job("likelihood", 2003, 40),
    oscillator_job("likelihood", 20_011, 40),
    oscillator_job("likelihood", 1_000_003, 1, shuffled=True),
    oscillator_job("likelihood", 3001, 1, noise=0.0),
    oscillator_job("likelihood", 100_003, 3, noise=0.0),
    oscillator_job("gradient", 20_011, 2),
    oscillator_job("mean", 20_011, 5),
    oscillator_job("draw", 307, 2),
    oscillator_job("draw", 100_003, 2),
    append_job(10**4, 2),
    append_job(10**6, 100),
]
