import os

import numpy as np
import pytest
import threadpoolctl
from hypothesis import HealthCheck, settings

from gramian._solvers import hierarchical

os.environ["MPLBACKEND"] = "Agg"
# The mirror's matrices are small, and BLAS threads on a busy machine only slow them down.
threadpoolctl.threadpool_limits(1, user_api="blas")
os.environ["OPENBLAS_NUM_THREADS"] = "1"

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def small_leaves(monkeypatch):
    """Makes the hierarchical solver compress, at every level, what it would factor as a whole."""
    monkeypatch.setattr(hierarchical, "LEAF_SIZE", 8)
    monkeypatch.setattr(hierarchical, "COMPRESSION_COST", 0.0)
