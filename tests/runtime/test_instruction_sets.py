"""Every core that this machine can run gives the same answers."""

from pathlib import Path

import pytest

from gramian._isa import AVAILABLE, ISA
from processes import python, script

pytestmark = pytest.mark.process
TESTS = Path(__file__).parents[1]
CHECKS = [
    "solvers/test_mirror.py",
    "matrices/test_matrices.py",
    "kernels/test_kernels.py",
    "solvers/test_solvers.py",
]


@pytest.mark.parametrize("isa", [name for name in AVAILABLE if name != ISA])
def test_against_the_mirror(isa):
    assert f"instruction set: {isa} " in script("gm.show_config()", GRAMIAN_ISA=isa)
    files = [TESTS / name for name in CHECKS]
    assert "passed" in python(
        "-m", "pytest", "-qx", "-p", "no:cacheprovider", *files, GRAMIAN_ISA=isa
    )


def test_the_best_is_the_default():
    assert f"instruction set: {AVAILABLE[-1]} " in script("gm.show_config()", GRAMIAN_ISA="")


def test_a_build_for_a_newer_processor_says_how_to_rebuild():
    older = """
import sys, types
sys.modules["gramian._probe"] = types.SimpleNamespace(level=0)
sys.modules["gramian._core_baseline"] = None
import gramian
"""
    with pytest.raises(AssertionError, match=r"ImportError: .*newer processor.*GRAMIAN_ISAS=all"):
        python("-c", older)


def test_an_unknown_name_is_refused():
    with pytest.raises(AssertionError, match="GRAMIAN_ISA is 'mmx'"):
        script("", GRAMIAN_ISA="mmx")
