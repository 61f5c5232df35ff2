"""The posterior: a prior and its data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic

import numpy as np

from .. import _inputs
from .._fitting.report import FitReport
from .._inference.diagnostics import warn_if_contradicted
from .._inference.gaussian import Gaussian
from .._inference.latent import Latent, Stage
from .._inference.observations import Observations, observe, required
from .._inputs import Schema
from .._solvers import Solver
from .._types import Array, ArrayLike
from .process import Process
from .results import Explanation, Prediction, PredictionGradient, TrendEstimate, shaped

# The type of `prior`. That is `GP`, whose module imports this one.
if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Prior = TypeVar("Prior", default=Any)
else:
    from typing import TypeVar

    Prior = TypeVar("Prior")


class Posterior(Process, Generic[Prior]):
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

    prior: Prior
    fit_report: FitReport | None
    _latent: Latent

    def __init__(self, prior: Prior, latent: Latent, fit_report: FitReport | None = None) -> None:
        points = latent.pending or latent.observed
        vars(self).update(
            prior=prior,
            fit_report=fit_report,
            _model=latent.model,
            _latent=latent,
            _schema=points.schema if len(points.X) else None,
        )

    @property
    def X(self) -> Array:
        """A copy of the training points, of shape (n, d)."""
        return self._all_points().X.copy()

    @property
    def y(self) -> Array:
        """A copy of the observed values."""
        return shaped(self._latent.observed.Y.copy(), self._latent)

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood of the data, at the estimate of any trend."""
        return self._latent.log_evidence()

    @property
    def jitter(self) -> float:
        """The share of each diagonal entry of K that had to be added to it."""
        return max(group.with_pending.factor.jitter for group in self._latent.groups)

    @property
    def alpha(self) -> Array:
        """K⁻¹(y - mean), with the shape of y."""
        return shaped(self._latent.alpha(), self._latent)

    @property
    def trend(self) -> TrendEstimate | None:
        """The estimate of the trend, or None if the mean is known."""
        found = self._latent.trend()
        return None if found is None else TrendEstimate(*self._shaped(found))

    @property
    def inducing_points(self) -> Array | None:
        """A copy of the points, (m, d), that the `Inducing` solver uses; None for other solvers."""
        points = self._latent.groups[0].with_pending.factor.inducing_points
        return None if points is None else points.copy()

    @property
    def unexplained(self) -> float | None:
        """The prior variance that the `inducing_points` leave, as a mean over the training points.

        The approximation is close if this is far below the noise. None for other solvers.
        """
        return self._latent.groups[0].with_pending.factor.unexplained

    def condition(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        y_var: ArrayLike | None = None,
        client: Any = None,
    ) -> Posterior[Prior]:
        """Return the posterior given more data, as in `GP.condition`.

        An observation at a point that was given without y takes its place.
        The dense factor grows in O(n²) a point, and starts again only if the jitter must rise.
        """
        if self._schema is None:
            return self.prior.condition(X, y, y_var=y_var, client=client)  # type: ignore[attr-defined, no-any-return]
        data = self._observe(X, y, y_var)
        with self._model.chosen_solver.connect(client) as lent:
            latent = self._latent.updated(data, lent)
        return Posterior(self.prior, latent if y is None else diagnosed(latent))

    def log_likelihood(
        self, X: ArrayLike, y: ArrayLike, *, y_var: ArrayLike | None = None, client: Any = None
    ) -> float:
        """Return the joint log density of new observations, noise included.

        The arguments are those of `condition`.
        """
        if self._schema is None:
            return self.prior.log_likelihood(X, y, y_var=y_var, client=client)  # type: ignore[attr-defined, no-any-return]
        data = self._observe(X, required(y), y_var)
        with self._model.chosen_solver.connect(client) as lent:
            return self._latent.log_density(data, lent)

    def loo(self) -> Prediction:
        """Predict each observation from all the others, noise included, in closed form.

        The hyperparameters stay as they are; a trend is estimated again without each point.
        """
        return Prediction(*self._shaped(self._latent.leave_one_out()))

    def explain(self, Q: ArrayLike) -> Explanation:
        """Split the variance at each query into its sources, and weigh the training points.

        Parameters
        ----------
        Q : array_like, shape (m, d) or (m,)

        Returns
        -------
        Explanation
        """
        points, latent = self._at(Q)
        weights, *parts = latent.explain(points)
        return Explanation(weights, *self._shaped(parts))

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
        points, latent = self._at(Q)
        return PredictionGradient(*self._shaped(latent.input_gradients(points)))

    def __repr__(self) -> str:
        prior, (n, d) = self._model, self._all_points().X.shape
        rows = {
            "kernel": prior.kernel,
            "noise": prior.noise_variance,
            "mean": prior.mean,
            "scales": prior.scales,
        }
        rows |= {"solver": prior.solver, "jitter": self.jitter or None}
        if (points := self.inducing_points) is not None:
            rows["unexplained"] = f"{self.unexplained:.3g}, with {len(points)} inducing points"
        rows |= {"log evidence": f"{self.log_evidence:.6g}", "fit": self.fit_report}
        lines = (f"  {name + ':':<14}{value}" for name, value in rows.items() if value is not None)
        return "\n".join([f"Posterior of {n} points in {d} dimension{'s' * (d > 1)}", *lines])

    def _shaped(self, results: Sequence[Array]) -> list[Array]:
        return [shaped(values, self._latent) for values in results]

    def _observe(self, X: ArrayLike, y: ArrayLike | None, y_var: ArrayLike | None) -> Observations:
        """Check data that must agree with those so far."""
        assert self._schema is not None
        return observe(X, y, y_var, self._latent.observed._replace(schema=self._schema))

    def _all_points(self) -> Observations:
        """The observed and then the pending ones, without their values."""
        observed, pending = self._latent.observed, self._latent.pending
        return observed._replace(Y=observed.Y[:, :0]).joined(pending) if pending else observed

    def _arguments(self) -> dict[str, Any]:
        points, (jitters, solvers) = self._all_points(), zip(*self._latent.stages(), strict=True)
        return {
            "prior": self.prior,
            "X": points.X,
            "y": self.y,
            "y_var": points.y_var,
            "columns": points.schema.names,
            "kinds": points.schema.kinds,
            "targets": self._latent.observed.target_names,
            "jitters": jitters,
            "solvers": solvers,
            "fit_report": self.fit_report,
        }

    @classmethod
    def _from_arguments(cls, **arguments: Any) -> Posterior[Any]:
        """Factor again from the stored jitters and choices."""
        prior, report = arguments["prior"], arguments["fit_report"]
        if not isinstance(prior, Process) or isinstance(prior, Posterior):
            raise TypeError("prior must be a GP")
        if not isinstance(report, FitReport | None):
            raise TypeError("fit_report must be a FitReport")
        observed, pending = _stored_data(arguments)
        stages = _stored_stages(arguments["jitters"], arguments["solvers"])
        model = prior._model.for_columns(observed.schema.names)
        return Posterior(prior, Gaussian(model, observed, pending, stages=stages), report)


def diagnosed(latent: Latent) -> Latent:
    """The same, after a warning if its model cannot hold the data."""
    for group in latent.groups:
        warn_if_contradicted(group.observed, group.scales)
    return latent


def _stored_data(stored: dict[str, Any]) -> tuple[Observations, Observations | None]:
    """The observations, and the rows of X beyond y. Version 1 has no kinds or targets' names."""
    X, y, y_var, columns = (stored[key] for key in ("X", "y", "y_var", "columns"))
    kinds, targets = stored.get("kinds"), stored.get("targets")
    if np.ndim(X) != 2 or np.shape(y_var)[:1] != (len(X),):
        raise ValueError("X must have shape (n, d), and y_var shape (n,) or (n, t)")
    n, d = len(y), np.shape(X)[1]
    observed = observe(X[:n], y, y_var[:n])
    counts = ("columns", columns, d), ("kinds", kinds, d), ("targets", targets, observed.Y.shape[1])
    for key, names, count in counts:
        if names is not None and (
            type(names) is not tuple or list(map(type, names)) != [str] * count
        ):
            raise ValueError(f"{key} must hold one name for each column")
    pending = observe(X[n:], None, y_var[n:], observed)
    labels: dict[str, Any] = {"schema": Schema(d, columns, kinds), "target_names": targets}
    return observed._replace(**labels), pending._replace(**labels) if len(pending.X) else None


def _stored_stages(jitters: Any, solvers: Any) -> list[Stage]:
    if len(jitters) != len(solvers) or not all(isinstance(s, Solver) for s in solvers):
        raise TypeError("there must be one jitter and one solver for each factor")
    return [
        Stage(_inputs.number(j, "jitter", 0, 1), s) for j, s in zip(jitters, solvers, strict=True)
    ]
