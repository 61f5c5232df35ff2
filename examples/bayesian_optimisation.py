"""Minimises Branin's function in 35 evaluations, by expected improvement."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize
from scipy.stats import norm

import gramian as gm

LOW, HIGH, MINIMUM = np.array([-5.0, 0.0]), np.array([10.0, 15.0]), 0.397887


def branin(X):
    a, b = X.T
    valley = b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


def improvement(post, Q, best):
    """The expected improvement on `best`, and its derivatives by the mean and by the variance."""
    p = post.predict(Q)
    std = np.maximum(p.std, 1e-12)
    z = (best - p.mean) / std
    below, density = norm.cdf(z), norm.pdf(z)
    return std * (z * below + density), -below, density / (2 * std)


def propose(post, best, rng):
    """The best of many random points, polished along the gradient."""

    def loss(x):
        value, by_mean, by_var = improvement(post, [x], best)
        slopes = post.predict_gradient([x])
        return -value[0], -(by_mean * slopes.d_mean[0] + by_var * slopes.d_var[0])

    candidates = rng.uniform(LOW, HIGH, (2000, 2))
    start = candidates[improvement(post, candidates, best)[0].argmax()]
    return minimize(loss, start, jac=True, bounds=np.column_stack([LOW, HIGH])).x


rng = np.random.default_rng(0)
X = rng.uniform(LOW, HIGH, (5, 2))
y = branin(X)
while len(X) < 35:
    x = propose(gm.fit(X, y), y.min(), rng)
    X, y = np.vstack([X, x]), np.append(y, branin(x))
print(f"Best of {len(y)}: {y.min():.4f} at {X[y.argmin()].round(3)}; the minimum is {MINIMUM:.4f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.3), layout="constrained")
grid = np.stack(np.meshgrid(*np.linspace(LOW, HIGH, 100).T))
left.contourf(*grid, np.log(branin(grid.T)), 14, cmap="Blues_r")
left.plot(*X[:5].T, "ks", ms=4, label="random")
left.plot(*X[5:].T, "o", color="C1", ms=4, label="chosen")
left.set(title="Where it looked", xlabel="x₁", ylabel="x₂")
left.legend(loc="upper right")
right.semilogy(np.arange(1, len(y) + 1), np.minimum.accumulate(y) - MINIMUM, drawstyle="steps-post")
right.set(title="Best value, less the minimum", xlabel="evaluations")
figure.savefig("bayesian_optimisation.png", dpi=90)
print("Saved bayesian_optimisation.png")
