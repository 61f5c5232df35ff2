"""Each module lists its JOBS. Libraries are imported inside the contenders that use them."""

import os
from pathlib import Path

import numpy as np

#: The folder of real data sets, if one was given.
DATA = Path(os.environ["GRAMIAN_DATA"]) if "GRAMIAN_DATA" in os.environ else None


def table(name):
    """A data set: numeric CSV with one header row."""
    return np.loadtxt(DATA / name, delimiter=",", skiprows=1)
