"""The default's exact solvers for an estimator, and the dense one as an estimator uses it."""

from __future__ import annotations

from .. import _memory
from .._isa import core
from .._kernels import Kernel
from .._solvers import Connection, Dense, Factor, Merging, Plan, System
from .._solvers.dense import NO_ROWS, DenseFactor, DensePlan, JitterRule
from .._solvers.select import Automatic
from .._types import Array

ADVICE = "gramian.GP, with solver=gm.Vecchia(), takes far more points"
#: scikit-learn's default noise, 1e-10, is often under 1e-13 of the diagonal, and its fits go there.
#: Jitter would change their likelihood, so factors do without it while that noise survives.
RULE = JitterRule(trusts_noise=True)
#: With fewer points, `fit` is quicker on the dense solver. See benchmarks/tuning/estimators.py.
FEWEST_POINTS = 150
#: Attempts with almost no noise often fail. From this many points on, that wastes under a tenth.
_ALWAYS_TRIED = 1000


class EstimatorDense(Dense, abstract=True):
    """The dense solver under the estimators' jitter rule, with room in memory for `L_`."""

    def plan(
        self, kernel: Kernel, X: Array, client: Connection | None = None, head: Factor | None = None
    ) -> DensePlan:
        return self.plan_within(kernel, X, RULE.ceiling)

    def plan_within(self, kernel: Kernel, X: Array, most_jitter: float) -> DensePlan:
        """The plan whose factors may add at most so much jitter."""
        arrays = 2 + 3 * kernel.python_tables()
        _memory.require(
            arrays * len(X) * (len(X) + 500), "a dense estimator of so many points", ADVICE
        )
        return DensePlan(self, X, NO_ROWS, RULE._replace(ceiling=most_jitter))


DENSE = EstimatorDense()


class _Automatic(Automatic, abstract=True):
    dense = DENSE


_DEFAULT = Merging(_Automatic())


class StructuredPlan(Plan):
    """The default's choice of solver. If that needs jitter, the dense one serves, which may not."""

    def __init__(self, choice: Plan) -> None:
        super().__init__(choice.solver, choice.X)
        self._choice = choice

    def factor_system(self, system: System) -> Factor:
        if len(self.X) >= _ALWAYS_TRIED or _has_resolved_noise(system):
            factor = self._choice.factor_system(system)
            if not factor.jitter or isinstance(factor, DenseFactor):
                return factor
        return DENSE.plan(system.kernel, self.X).factor_system(system)


def _has_resolved_noise(system: System) -> bool:
    kernel, X, (common, known) = system[:3]
    variance = kernel.compiled(X.shape[1]).diagonal(X).max()
    return bool(common + known.min() > core.smallest_eigenvalue * variance)


def cheapest_plan(kernel: Kernel, X: Array, columns: int) -> Plan:
    """A `DensePlan`, unless another solver may serve this kernel, at some values, for less."""
    choice = _DEFAULT.plan(kernel, X) if len(X) >= FEWEST_POINTS else None
    if choice is None or choice.is_dense(kernel, columns):
        return DENSE.plan(kernel, X)
    return StructuredPlan(choice)
