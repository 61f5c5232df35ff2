"""The sampler, within Optuna's studies."""

import pickle
import subprocess
import sys

import numpy as np
import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.testing import pytest_samplers

from gramian.optuna import Sampler

optuna.logging.set_verbosity(optuna.logging.ERROR)


def bowl(trial):
    return sum((trial.suggest_float(name, -1, 1) - 0.3) ** 2 for name in "xy")


def optimised(objective, trials, **options):
    study = optuna.create_study(sampler=Sampler(seed=0), **options)
    study.optimize(objective, trials)
    return study


class TestOptunasOwnSuite(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return lambda: Sampler(n_startup_trials=0)


def test_maximising_mirrors_minimising_and_a_sampler_pickles():
    low, high = optimised(bowl, 14), optimised(lambda t: -bowl(t), 14, direction="maximize")
    assert low.best_value < 1e-3
    assert [trial.params for trial in low.trials] == [trial.params for trial in high.trials]
    copy = pickle.loads(pickle.dumps(low))
    assert bowl(copy.ask()) == bowl(low.ask())


def test_conditional_parameters_are_optimised():
    def objective(trial):
        if trial.suggest_categorical("model", ["line", "tree"]) == "line":
            return 0.5 + np.log10(trial.suggest_float("penalty", 1e-4, 1, log=True)) ** 2
        depth, share = trial.suggest_int("depth", 1, 12), trial.suggest_float("share", 0, 1)
        return (depth - 4) ** 2 / 20 + (share - 0.7) ** 2

    assert optimised(objective, 30).best_value < 0.01


def test_pruning_poor_trials_costs_the_search_nothing():
    def objective(trial):
        trial.report(value := bowl(trial), 0)
        if value > 0.3:  # in three quarters of the space
            raise optuna.TrialPruned
        return value

    study = optimised(objective, 25)
    assert study.best_value < 1e-4
    pruned = sum(trial.state == optuna.trial.TrialState.PRUNED for trial in study.trials)
    assert 0 < pruned <= sum(trial.value > 0.3 for trial in optimised(bowl, 25).trials) + 1 < 13


def test_constraints_hold_at_the_best_trial():
    def objective(trial):
        value = bowl(trial)
        trial.set_constraint("left", trial.params["x"])
        return value

    assert 0.09 <= optimised(objective, 20).best_value < 0.092


def test_trials_that_run_together_differ():
    study = optimised(lambda trial: np.sin(9 * bowl(trial)), 8)
    trials = [study.ask() for _ in range(4)]
    assert len({round(bowl(trial), 4) for trial in reversed(trials)}) == 4


WORKER = """
import sys, optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from gramian.optuna import Sampler
storage = JournalStorage(JournalFileBackend(sys.argv[1]))
study = optuna.load_study(study_name="shared", storage=storage, sampler=Sampler(seed=0))
study.optimize(lambda trial: sum((trial.suggest_float(k, -1, 1) - 0.3) ** 2 for k in "xy"), 10)
"""


@pytest.mark.process
def test_two_processes_share_a_journal(tmp_path):
    path = str(tmp_path / "journal")
    study = optuna.create_study(
        study_name="shared", storage=JournalStorage(JournalFileBackend(path))
    )
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, path]) for _ in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 20
    assert study.best_value < 1e-2
