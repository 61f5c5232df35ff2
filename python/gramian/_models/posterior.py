"""The posterior: a prior and its data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _inputs, _memory
from .._inference.gaussian import Design, Regression
from .._inference.input_gradients import mean_slopes, slopes
from .._inference.observations import Observations, observe, required
from .._isa import core
from .._matrices import product
from .._solvers import Solver
from .._solvers.distributed import Connection
from .._types import EPS, Array, ArrayLike
from .process import Process, State
from .results import Explanation, Prediction, PredictionGradient, TrendEstimate

if TYPE_CHECKING:
    from .._fitting.report import FitReport
    from .gp import GP


class Posterior(Process):
    """A Gaussian process given data, as `GP.condition` and `GP.fit` return it.

    It is immutable, and safe to share between threads. Points that were given without y come last
    in `X` and in the weights of `explain`, and take no part in the mean, `log_evidence` or `loo`.

    Attributes
    ----------
    prior : GP
        The model that was conditioned, with its fitted parameters if it was fitted.
    fit_report : FitReport or None
        How the fit ended, if there was one.
    """

    prior: GP
    fit_report: FitReport | None
    _data: Observations
    _own: State
    _centre: Regression
    _spread: Regression

    def __init__(
        self,
        prior: GP,
        centre: Regression,
        spread: Regression | None = None,
        fit_report: FitReport | None = None,
    ) -> None:
        spread = spread or centre
        n, d = spread.design.data.X.shape
        vars(self).update(
            prior=prior,
            fit_report=fit_report,
            _prior=prior,
            _own=State(centre, spread),
            _centre=centre,
            _spread=spread,
            _data=spread.design.data,
            _columns=d if n else None,
        )

    @property
    def X(self) -> Array:
        """A copy of the training points, of shape (n, d)."""
        return self._data.X.copy()

    @property
    def y(self) -> Array:
        """A copy of the observed values."""
        return self._shaped(self._own, self._centre.design.data.Y.copy())

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood of the data, at the estimate of any trend."""
        return self._centre.log_likelihood(self.prior._scales)

    @property
    def jitter(self) -> float:
        """The share of each diagonal entry of K that had to be added to it."""
        return self._spread.factor.jitter

    @property
    def alpha(self) -> Array:
        """K⁻¹(y - mean), with the shape of y."""
        weights = self._centre.residual(self._centre.factor.solved()) / (self.prior.scales or 1.0)
        return self._shaped(self._own, weights)

    @property
    def trend(self) -> TrendEstimate | None:
        """The estimate of the trend, or None if the mean is known."""
        centre = self._centre
        if centre.design.basis is None:
            return None
        to_raw = centre.design.basis.to_raw
        coef = to_raw @ centre.coefficients
        root = to_raw @ centre.root
        return TrendEstimate(
            self._shaped(self._own, coef), self._per_target(self._own, root @ root.T)
        )

    @property
    def inducing_points(self) -> Array | None:
        """A copy of the points, (m, d), that the `Inducing` solver uses; None for other solvers."""
        points = self._spread.factor.inducing_points
        return None if points is None else points.copy()

    @property
    def unexplained(self) -> float | None:
        """The prior variance that the `inducing_points` leave, as a mean over the training points.

        The approximation is close if this is far below the noise. None for other solvers.
        """
        return self._spread.factor.unexplained

    def condition(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        y_var: ArrayLike | None = None,
        client: Any = None,
    ) -> Posterior:
        """Return the posterior given more data, as in `GP.condition`.

        The dense factor grows in O(n²) a point, and starts again only if the jitter must rise.
        """
        if len(self._data.X) == 0:
            return self.prior.condition(X, y, y_var=y_var, client=client)
        data = observe(X, y, y_var, self._data)
        with self.prior._solver._connect(client) as lent:
            if y is None:
                return self._awaiting(data, lent)
            grown = Posterior(self.prior, self._extend(self._centre, data, lent))
            pending = self._data.rows(slice(len(self._centre.design.data.X), None))
            return grown._awaiting(pending, lent) if len(pending.X) else grown

    def log_likelihood(
        self, X: ArrayLike, y: ArrayLike, *, y_var: ArrayLike | None = None, client: Any = None
    ) -> float:
        """Return the joint log density of new observations, noise included.

        The arguments are those of `condition`.
        """
        if len(self._data.X) == 0:
            return self.prior.log_likelihood(X, y, y_var=y_var, client=client)
        before = self._spread
        data = observe(X, required(y), y_var, self._data)
        joined = self._joined(before, data)
        with self.prior._solver._connect(client) as lent:
            if before.factor.is_bound:
                return self._predictive_density(data)
            design = Design(self.prior.mean, joined, before.design.basis, lent)
            after = self.prior._accept(
                design, self.prior._solver._extend(before.factor, design.problem)
            )
        if after.factor.jitter != before.factor.jitter:
            plan = after.factor.solver._plan(self.prior.kernel, before.design.problem)
            before = Regression(
                before.design, plan(self.prior.kernel, after.factor.noise, after.factor.jitter)
            )
        # The restricted likelihood integrates the trend out, as the predictive density does.
        scales = self.prior._scales
        earlier = before.log_likelihood(scales, True)
        if earlier == -np.inf:
            raise ValueError(
                "the model's own data differ from its mean at a point of no variance, so it gives"
                " no density to further data. Give it some noise"
            )
        return after.log_likelihood(scales, True) - earlier

    def loo(self) -> Prediction:
        """Predict each observation from all the others, noise included, in closed form.

        The hyperparameters stay as they are; a trend is estimated again without each point.
        """
        centre, factor = self._centre, self._centre.factor
        if len(centre.pins):
            raise ValueError(
                f"point {centre.pins[0]} has no variance, and so fixes the trend exactly: loo"
                " cannot leave it out. Give the model a positive noise"
            )
        solved, precision = factor.solved(), factor.inverse_diagonal()
        # Points of no variance, at which the mean is the known mean.
        if len(certain := (precision == 0).nonzero()[0]):
            precision = np.where(precision == 0, np.inf, precision)
        if centre.design.basis is not None:
            U = product(solved[:, centre.design.targets :], centre.root)
            least, precision = 1e-13 * precision, precision - np.square(U).sum(axis=1)
            if len(needed := (precision < least).nonzero()[0]):
                raise ValueError(f"without point {needed[0]} the others do not determine the trend")
        var = 1 / precision
        errors = centre.residual(solved) * var[:, None]
        if len(certain):
            errors[certain] = centre.residual(factor.problem.B[certain])
        return Prediction(
            self._shaped(self._own, centre.design.data.Y - errors), self._per_target(self._own, var)
        )

    def explain(self, Q: ArrayLike) -> Explanation:
        """Split the variance at each query into its sources, and weigh the training points.

        Parameters
        ----------
        Q : array_like, shape (m, d) or (m,)

        Returns
        -------
        Explanation
        """
        Q = self._queries(Q)
        _, spread = state = self._state(Q)
        factor = spread.factor
        _memory.require(
            3 * len(Q) * len(factor.problem.X), "the matrix of weights", "Explain fewer points"
        )
        smoothed, var, weights = factor.explain(Q)
        prior, trend = factor.prior_variance(Q), np.zeros(len(Q))
        if spread.design.basis is not None:
            spread.moments(Q, smoothed, trend)
        noise = np.minimum(np.einsum("ij,ij,i->j", weights, weights, factor.total_noise()), var)
        parts = prior, np.maximum(prior - var, 0.0), var - noise, noise, trend
        return Explanation(weights.T, *[self._per_target(state, part) for part in parts])

    def predict_gradient(self, Q: ArrayLike) -> PredictionGradient:
        """Return the derivatives of the mean and the variance by the query point.

        A mean function or a trend's basis needs a ``gradient`` attribute: see `Trend`.

        Parameters
        ----------
        Q : array_like, shape (m, d) or (m,)

        Returns
        -------
        PredictionGradient
        """
        Q = self._queries(Q)
        centre, spread = state = self._state(Q)
        d_mean, d_var = slopes(spread, Q)
        if centre is not spread:
            d_mean = mean_slopes(centre, Q)
        return PredictionGradient(self._shaped(state, d_mean), self._per_target(state, d_var))

    def __repr__(self) -> str:
        prior, (n, d) = self.prior, self._data.X.shape
        rows = {
            "kernel": prior.kernel,
            "noise": prior.noise or 0.0,
            "mean": prior.mean,
            "scales": prior.scales,
        }
        rows |= {"solver": prior.solver, "jitter": self.jitter or None}
        if (points := self.inducing_points) is not None:
            rows["unexplained"] = f"{self.unexplained:.3g}, with {len(points)} inducing points"
        rows |= {"log evidence": f"{self.log_evidence:.6g}", "fit": self.fit_report}
        lines = (f"  {name + ':':<14}{value}" for name, value in rows.items() if value is not None)
        return "\n".join([f"Posterior of {n} points in {d} dimension{'s' * (d > 1)}", *lines])

    def _state(self, Q: Array) -> State:
        if self._columns:
            return self._own
        self.prior._state(Q)  # refuses an unknown trend
        regression = self.prior._regress(self._data._replace(X=Q[:0]))
        return State(regression, regression)

    def _joined(self, earlier: Regression, data: Observations) -> Observations:
        own = earlier.design.data
        if len(own.X) and data.Y.shape[1] != own.Y.shape[1]:
            raise ValueError(
                f"y has {data.Y.shape[1]} target(s), but the model has {own.Y.shape[1]}"
            )
        return own.joined(data)

    def _predictive_density(self, data: Observations) -> float:
        """The log density of y under `predict` and `covariance`, as a dense model of its own."""
        self.prior._design(data)  # refuses y_var beside scales
        _memory.require(3 * len(data.X) ** 2, "their joint density", "Score fewer points at once")
        factor, scales = self._spread.factor, self.prior.scales or (1.0,) * data.Y.shape[1]
        C = self._spread.covariance(data.X, None)
        np.einsum("ii->i", C)[...] += factor.noise + data.y_var
        L = core.cholesky(C, EPS, 1e-6, np.maximum(factor.prior_variance(data.X), C.diagonal()))[0]
        white = core.solve_lower(L, (data.Y - self._centre.expected(data.X)) / np.sqrt(scales))
        spreads = np.outer(L.diagonal(), np.sqrt(2 * np.pi * np.array(scales)))
        return -float((white**2 / 2 + np.log(spreads)).sum())

    def _extend(
        self, earlier: Regression, data: Observations, client: Connection | None
    ) -> Regression:
        design = self.prior._design(self._joined(earlier, data), client)
        return self.prior._accept(
            design, self.prior._solver._extend(earlier.factor, design.problem)
        )

    def _awaiting(self, data: Observations, client: Connection | None = None) -> Posterior:
        """The posterior given points without y. The mean stands in for it, and so stays."""
        centre = self._centre
        expected = centre.expected(data.X)
        spread = self._extend(
            self._spread, data._replace(Y=expected, flat=centre.design.data.flat), client
        )
        return Posterior(self.prior, centre, spread)

    def _arguments(self) -> dict[str, Any]:
        data, observed = self._data, self._centre.design.data
        stages = [self._centre] if self._spread is self._centre else [self._centre, self._spread]
        return {
            "prior": self.prior,
            "X": data.X,
            "y": self.y,
            "y_var": data.y_var,
            "columns": data.columns or observed.columns,
            "jitters": tuple(stage.factor.jitter for stage in stages),
            "solvers": tuple(stage.factor.solver for stage in stages),
            "fit_report": self.fit_report,
        }

    @classmethod
    def _from_arguments(cls, **arguments: Any) -> Posterior:
        """Factor again from the stored jitter and choices. Rows of X beyond y have no y."""
        prior, X, y, y_var = (arguments[name] for name in ("prior", "X", "y", "y_var"))
        (first, *later), n = _checked_stages(**arguments), len(y)
        data = observe(X[:n], y, y_var[:n])._replace(columns=arguments["columns"])
        centre = spread = prior._regress(data, *first)
        if later:
            rest = observe(X[n:], None, y_var[n:])._replace(columns=data.columns, flat=data.flat)
            expected = centre.expected(rest.X)
            spread = prior._regress(data.joined(rest._replace(Y=expected)), *later[0])
        return cls(prior, centre, spread, arguments["fit_report"])


def _checked_stages(**stored: Any) -> list[tuple[float, Solver]]:
    """The jitter and solver of each factor of a description, whose parts must agree."""
    X, columns, solvers = stored["X"], stored["columns"], stored["solvers"]
    is_prior = isinstance(stored["prior"], Process) and not isinstance(stored["prior"], Posterior)
    if not is_prior or not all(isinstance(s, Solver) for s in solvers):
        raise TypeError("prior must be a GP, and solvers must be solvers")
    if np.ndim(X) != 2 or np.shape(stored["y_var"]) != (len(X),):
        raise ValueError("X must have shape (n, d), and y_var shape (n,)")
    if columns is not None and (
        type(columns) is not tuple or list(map(type, columns)) != [str] * np.shape(X)[1]
    ):
        raise ValueError("columns must hold one name for each column of X")
    if not 1 + (len(stored["y"]) < len(X)) <= len(solvers) == len(stored["jitters"]) <= 2:
        raise ValueError("there must be one jitter and one solver, or two if some points lack y")
    jitters = [_inputs.number(jitter, "jitter", 0, 1) for jitter in stored["jitters"]]
    return list(zip(jitters, solvers, strict=True))
