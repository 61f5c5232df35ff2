"""How often 95% intervals hold the truth, with little data: python benchmarks/calibration.py

`cover` is the share of true values inside the interval, `nlpd` the mean negative log density under
a normal distribution of the reported mean and variance, and `rmse` a geometric mean; the last two
are in deviations of the truth. `ms` is the mean time of a fit and 300 predictions with intervals.
"""

import argparse
import time
import warnings

import numpy as np

import gramian as gm
from calibration_problems import FAMILIES
from gramian._fitting import averaging

Z = 1.959963984540054


def ours(problem, average=True):
    post = gm.fit(problem.X, problem.y, average=average)
    p = post.predict(problem.Q, include_noise=problem.include_noise)
    return p.mean, p.var, *p.interval(0.95)


def normal(mean, var):
    return mean, var, mean - Z * np.sqrt(var), mean + Z * np.sqrt(var)


def scikit_learn(problem):
    """The same kernel and noise, by maximum likelihood, on standardised data."""
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import Matern, WhiteKernel

    X, y, Q, _, include_noise = problem
    units, d = X.std(axis=0), X.shape[1]
    kernel = 1.0 * Matern(np.full(d, d**0.5), nu=2.5) + WhiteKernel(0.1, (1e-10, 10))
    model = GaussianProcessRegressor(kernel, normalize_y=True).fit(X / units, y)
    mean, std = model.predict(Q / units, return_std=True)
    noise = 0 if include_noise else model.kernel_.k2.noise_level * y.var()
    return normal(mean, np.maximum(std**2 - noise, 0))


def botorch(problem):
    """`SingleTaskGP` with its default priors, on inputs scaled to the unit cube."""
    import torch
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.models.transforms import Normalize
    from gpytorch.mlls import ExactMarginalLogLikelihood

    X, y, Q = (torch.as_tensor(each) for each in problem[:3])
    model = SingleTaskGP(X, y[:, None], input_transform=Normalize(X.shape[1]))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    with torch.no_grad():
        p = model.posterior(Q, observation_noise=problem.include_noise)
        return normal(p.mean.numpy().ravel(), p.variance.numpy().ravel())


MODELS = {
    "gramian": ours,
    "one model": lambda problem: ours(problem, average=False),
    "scikit-learn": scikit_learn,
    "BoTorch": botorch,
}


def score(model, family, seeds):
    """Cover, nlpd, rmse and milliseconds."""
    rows = []
    for seed in seeds:
        for problem in family(np.random.default_rng(seed)):
            start = time.perf_counter()
            mean, var, low, high = model(problem)
            spent, truth = time.perf_counter() - start, problem.truth
            squares, var = (mean - truth) ** 2 / truth.var(), var / truth.var() + 1e-14
            nlpd = np.mean(squares / var + np.log(2 * np.pi * var)) / 2
            cover = np.mean((low <= truth) & (truth <= high))
            rows.append([cover, nlpd, np.log(squares.mean()) / 2, 1e3 * spent])
    cover, nlpd, log_rmse, ms = np.mean(rows, axis=0)
    return cover, nlpd, np.exp(log_rmse), ms


def draw(scores, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 2, figsize=(8, 3.6), sharey=True, layout="constrained")
    colours = {"gramian": "#0072b2", "one model": "#56b4e9", "scikit-learn": "#e69f00"}
    for (name, rows), marker in zip(scores.items(), "o+s^", strict=False):
        style = {"color": colours.get(name, "#d55e00"), "ls": "", "marker": marker, "label": name}
        cover, _, rmse, _ = np.transpose(rows)
        axes[0].plot(100 * cover, list(FAMILIES), **style, zorder=3 - (name != "gramian"))
        axes[1].plot(rmse, list(FAMILIES), **style, zorder=3 - (name != "gramian"))
    axes[0].axvline(95, color="0.35", ls="--", lw=1, zorder=1)
    axes[0].set(xlabel="truth inside the 95% interval (%)")
    axes[1].set(xlabel="RMS error, in deviations of the truth", xlim=(0, None))
    axes[0].invert_yaxis()
    for ax in axes:
        ax.grid(axis="y", color="0.9")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=4)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--effort", type=int, default=1, help="run the chains so many times longer")
    parser.add_argument("--picture", help="a file to draw the scores in")
    arguments = parser.parse_args()
    averaging._EVALUATIONS *= arguments.effort
    averaging._EVALUATIONS_FOR_A_PARAMETER *= arguments.effort
    warnings.simplefilter("ignore")
    scores = {}
    for name in arguments.models:
        MODELS[name](next(FAMILIES["noisy curves, n = 8"](np.random.default_rng(0))))  # imports
        print(f"{name:26} cover     nlpd   rmse     ms")
        for title, family in FAMILIES.items():
            row = score(MODELS[name], family, range(arguments.seeds))
            scores.setdefault(name, []).append(row)
            print("{:26} {:5.2f} {:8.3g} {:6.3f} {:6.0f}".format(title, *row), flush=True)
    if arguments.picture:
        draw(scores, arguments.picture)


if __name__ == "__main__":
    main()
