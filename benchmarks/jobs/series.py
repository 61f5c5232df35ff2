"""Series with a Matérn 3/2 kernel or a sum of oscillators, which have a state-space form."""

from functools import partial

import numpy as np

from harness import Job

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

    if task == "jax":
        from gramian.jax import log_likelihood

        jax = jax64()
        return compiled(jax, jax.value_and_grad(log_likelihood(gp, t)), gp.theta, y)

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


def as_arrays(task, result):
    return tuple(map(np.asarray, result if task != "likelihood" else (result,)))


def job(label, task, n, *peers):
    return Job(
        f"{label}, n = {n:,}",
        partial(series, n),
        {run.__name__: partial(run, task) for run in (gramian, *peers)},
        # The limit that celerite2 takes costs it half its digits on a long series.
        tolerance=1e-6 if celerite2 in peers else 1e-8,
        digest=partial(as_arrays, task),
    )


#: Each oscillator's deviation, period and quality.
OSCILLATORS = [(1 / i, 1.0 + 2 * i, 1.0 + i) for i in range(1, 11)]


def gramian_oscillators(t, y, _):
    import gramian as gm

    first, *rest = (sigma**2 * gm.SHO(period, quality) for sigma, period, quality in OSCILLATORS)
    return partial(gm.GP(sum(rest, first), NOISE).log_likelihood, t, y)


def celerite2_oscillators(t, y, _):
    from celerite2 import GaussianProcess, terms

    first, *rest = (terms.SHOTerm(sigma=s, rho=p, Q=Q) for s, p, Q in OSCILLATORS)
    gp, diagonal = GaussianProcess(sum(rest, first)), np.full(len(t), NOISE)

    def run():
        gp.compute(t, diag=diagonal, check_sorted=False)
        return gp.log_likelihood(y)

    return run


JOBS = [
    job("Likelihood and gradient", "gradient", 10**5, celerite2, tinygp),
    job("Likelihood and gradient within `jax.jit`", "jax", 20_000, celerite2, tinygp),
    job("Condition and predict as many points", "predict", 10**5, tinygp),
    Job(
        "Likelihood under ten oscillators, n = 20,000",
        partial(series, 20_000),
        {"gramian": gramian_oscillators, "celerite2": celerite2_oscillators},
    ),
]
