"""Runs code in a fresh interpreter, for whatever concerns a whole process."""

import os
import subprocess
import sys
import textwrap

PRELUDE = "import numpy as np, gramian as gm\nrng = np.random.default_rng(0)\n"


def python(*arguments, cwd=None, **environment):
    """The output of a successful run."""
    run = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, "PYTHONUTF8": "1", **environment},
        cwd=cwd,
        capture_output=True,
        encoding="utf-8",
        timeout=280,
        check=False,
    )
    assert run.returncode == 0, run.stdout[-3000:] + run.stderr[-3000:]
    return run.stdout.strip()


def script(code, **environment):
    return python("-c", PRELUDE + textwrap.dedent(code), **environment)
