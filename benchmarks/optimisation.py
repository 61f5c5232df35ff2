"""Regret and processor time of Optuna samplers: python benchmarks/optimisation.py --help

Every contender is driven through Optuna, on the same problems and seeds. A regret is that of the
best true value among the runs so far. The table has its geometric mean at the end of the budget,
and the mean seconds of a whole study. Results are kept in a file, and only missing ones are run.
"""

import argparse
import json
import re
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import optuna

from gramian.optuna import Sampler
from optimisation_problems import FAMILIES, Problem

OURS = "gramian"


class BoTorchSampler(optuna.samplers.RandomSampler):
    """`SingleTaskGP` and `LogExpectedImprovement` after 10 random trials, for plain problems."""

    def infer_relative_search_space(self, study, trial):
        return study.trials[0].distributions if trial.number >= 10 else {}

    def sample_relative(self, study, trial, search_space):
        import torch
        from botorch.acquisition import LogExpectedImprovement
        from botorch.fit import fit_gpytorch_mll
        from botorch.models import SingleTaskGP
        from botorch.optim import optimize_acqf
        from gpytorch.mlls import ExactMarginalLogLikelihood

        if not search_space:
            return {}
        torch.manual_seed(trial.number)
        done = study.get_trials(False, [optuna.trial.TrialState.COMPLETE])
        X = torch.tensor([list(other.params.values()) for other in done], dtype=torch.double)
        y = torch.tensor([[-other.value] for other in done], dtype=torch.double)
        model = SingleTaskGP(X, y)
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        bounds = torch.tensor([[0.0], [1.0]], dtype=torch.double).repeat(1, X.shape[1])
        point, _ = optimize_acqf(LogExpectedImprovement(model, y.max()), bounds, 1, 10, 512)
        return dict(zip(search_space, point[0].tolist(), strict=True))


SAMPLERS = {
    OURS: Sampler,
    "GPSampler": optuna.samplers.GPSampler,
    "BoTorch": BoTorchSampler,
    "TPE": optuna.samplers.TPESampler,
}


def boosting(trial):
    from sklearn.ensemble import GradientBoostingRegressor

    return GradientBoostingRegressor(
        n_estimators=30,
        learning_rate=trial.suggest_float("learning_rate", 1e-3, 1, log=True),
        max_depth=trial.suggest_int("max_depth", 1, 8),
        min_samples_leaf=trial.suggest_int("min_samples_leaf", 1, 100, log=True),
        max_features=trial.suggest_float("max_features", 0.1, 1),
        subsample=trial.suggest_float("subsample", 0.2, 1),
        random_state=0,
    )


def support_vectors(trial):
    from sklearn.svm import SVR

    return SVR(
        kernel=trial.suggest_categorical("kernel", ["rbf", "sigmoid"]),
        C=trial.suggest_float("C", 0.1, 1e4, log=True),
        gamma=trial.suggest_float("gamma", 1e-2, 1e2, log=True),
        epsilon=trial.suggest_float("epsilon", 0.1, 100, log=True),
    )


def tuning(estimator):
    """The "regret" is an estimator's cross-validated squared error on the diabetes data."""

    def make(rng):
        from sklearn.datasets import load_diabetes
        from sklearn.model_selection import KFold, cross_val_score

        X, y = load_diabetes(return_X_y=True)
        options = {
            "cv": KFold(3, shuffle=True, random_state=0),
            "scoring": "neg_mean_squared_error",
        }
        return Problem(
            lambda trial: -cross_val_score(estimator(trial), X, y, **options).mean(), 0, 30
        )

    return make


PROBLEMS = {
    f"{family}: {name}": make
    for family, problems in FAMILIES.items()
    for name, make in problems.items()
} | {"tuning: boosting": tuning(boosting), "tuning: support vectors": tuning(support_vectors)}


def evaluate(problem, trial):
    """The true results. A problem without a dimension asks the trial for its own parameters."""
    point = [trial.suggest_float(f"x{j}", 0, 1) for j in range(problem.dimension)]
    return np.atleast_1d(problem.function(np.array(point) if point else trial))


def run(problem, sampler, rng):
    """The regret after each evaluation, and the study's processor time."""
    aims = 1 if problem.front is None else 2
    study = optuna.create_study(sampler=sampler, directions=["minimize"] * aims)
    results, start = [], time.process_time()
    while len(results) < problem.budget:
        batch = [(trial := study.ask(), evaluate(problem, trial)) for _ in range(problem.batch)]
        for trial, values in batch:
            results.append(values)
            for k, limit in enumerate(values[aims:]):
                trial.set_constraint(str(k), float(limit))
            if np.isnan(values).any():
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
            else:
                study.tell(trial, list(values[:aims] + problem.noise * rng.standard_normal()))
    return problem.regrets(results).tolist(), time.process_time() - start


def draw(curves, path):
    """A panel for each problem, with the median and the range of each sampler's regrets."""
    import matplotlib.pyplot as plt

    colours = dict(zip(SAMPLERS, ["#0072b2", "#e69f00", "#d55e00", "0.45"], strict=True))
    rows = -(-len(curves) // 3)
    figure, axes = plt.subplots(rows, 3, figsize=(9, 2.7 * rows + 0.3), layout="constrained")
    lines = {}
    for ax, (name, by_sampler) in zip(axes.flat, curves.items(), strict=False):
        for sampler, regrets in by_sampler.items():
            low, middle, high = np.quantile(regrets, [0, 0.5, 1], axis=0)
            numbers, colour = np.arange(1, len(middle) + 1), colours[sampler]
            [lines[sampler]] = ax.semilogy(numbers, middle, c=colour, lw=1.2 + (sampler == OURS))
            ax.fill_between(numbers, low, high, color=colour, alpha=0.12, lw=0)
        ax.set_title(name, fontsize="medium")
    figure.supxlabel("evaluations", fontsize="medium")
    figure.supylabel("regret", fontsize="medium")
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="of the problems' names")
    parser.add_argument("--samplers", nargs="+", choices=SAMPLERS, default=[OURS, "GPSampler"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--results", type=Path, default=Path("optimisation.json"))
    parser.add_argument("--picture", type=Path)
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    kept = json.loads(options.results.read_text()) if options.results.exists() else {}
    curves = defaultdict(dict)
    print("| Problem |", " | ".join(options.samplers), "|")
    for name in filter(re.compile(options.pattern).search, PROBLEMS):
        cells = []
        for sampler in options.samplers:
            runs = kept.setdefault(name, {}).setdefault(sampler, [])
            if sampler == "BoTorch" and not name.startswith(("smooth", "rough", "many", "noisy")):
                cells.append("")
                continue
            for seed in range(len(runs), options.seeds):
                rng = np.random.default_rng(seed)
                runs.append(run(PROBLEMS[name](rng), SAMPLERS[sampler](seed=seed), rng))
                options.results.write_text(json.dumps(kept))
            regrets, seconds = map(np.array, zip(*runs[: options.seeds], strict=True))
            curves[name][sampler] = regrets
            cells.append(f"{np.exp(np.log(regrets[:, -1]).mean()):.4g} in {seconds.mean():.2g} s")
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
    if options.picture:
        draw(curves, options.picture)


if __name__ == "__main__":
    main()
