"""The posterior: a prior and its data."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic

import numpy as np

from .. import _inputs
from .._inference.diagnostics import (
    warn_if_contradicted,
    warn_if_dropped,
    warn_if_jitter_exceeds_noise,
)
from .._inference.latent import Latent
from .._inference.likelihoods import Multiclass, StudentT
from .._inference.model import Model
from .._inference.observations import Observations, required
from .._inference.planned import all_points, conditioned, given_data
from .._inference.planner import Planner
from .._inference.predictions import Prediction
from .._inference.reading import observe_for
from .._types import Array, ArrayLike, Indices
from .process import Process
from .results import Explanation, PredictionGradient, TrendEstimate, finished, shaped
from .stored import latent_from, rows_from, stored_latent

# The type of `prior`. That is `GP`, whose module imports this one.
if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from .._fitting.report import FitReport
    from .summary import Summary

    Prior = TypeVar("Prior", default=Any)
else:
    from typing import TypeVar

    Prior = TypeVar("Prior")


class Posterior(Process, Generic[Prior]):
    """A Gaussian process given data, as `GP.condition` and `GP.fit` return it.

    It is immutable, and safe to share between threads. Points that were given without y come last
    in `X` and in the weights of `explain`, and take no part in the mean, `log_evidence` or `loo`.

    An averaged model predicts as the mixture of its `members`. Its `alpha`, `trend`, `jitter` and
    `log_evidence` are those of `prior`. Under a transform, `alpha`, `trend` and `explain` are on
    the transformed scale, and all else is in the units of y.

    Attributes
    ----------
    prior : GP
        The model that was conditioned, with its fitted parameters if it was fitted. Of an averaged
        model, the most probable one.
    fit_report : FitReport or None
        How the fit ended, if there was one.
    """

    prior: Prior
    fit_report: FitReport | None
    _latent: Latent
    #: If copies of a row count once: for each of the user's rows, the observation that it is.
    _rows: Indices | None

    def __init__(
        self,
        prior: Prior,
        latent: Latent,
        fit_report: FitReport | None = None,
        rows: Indices | None = None,
    ) -> None:
        points = latent.pending or latent.observed
        vars(self).update(
            prior=prior,
            fit_report=fit_report and fit_report._of(latent.model, latent.observed),
            _model=latent.model,
            _latent=latent,
            _rows=rows,
            _schema=points.schema if len(points.X) else None,
        )

    @property
    def members(self) -> tuple[Posterior[Prior], ...]:
        """The posteriors that are averaged, each under its own `prior`; or else this one alone.

        Under `PerTarget` each part is averaged apart, and these are 32 of the combinations.
        """
        return self._members or (self,)

    @cached_property
    def _members(self) -> tuple[Posterior[Prior], ...]:
        members = self._latent.members()[0]
        if len(members) == 1 and members[0].model is self._model:
            return ()
        return tuple(Posterior(self._prior_of(m.model), m, None, self._rows) for m in members)

    def _prior_of(self, model: Model) -> Any:
        return self.prior if model is self._model else self.prior._of(model)  # type: ignore[attr-defined]

    @property
    def weights(self) -> Array:
        """The probability of each of the `members`."""
        return self._latent.members()[1].copy()

    @property
    def X(self) -> Array:
        """A copy of the training points, of shape (n, d)."""
        X = all_points(self._latent).X
        return self._by_row(np.where(X == _inputs.GAP, np.nan, X))

    @property
    def y(self) -> Array:
        """A copy of the observed values, or labels."""
        y = self._by_row(self._latent.observed.y())
        return np.asarray(self._model.likelihood.shown(y))

    @property
    def classes(self) -> Any:
        """Under `Multiclass`, the labels in the order of results' last axis; or else None."""
        likelihood = self._model.likelihood
        return np.array(likelihood.classes) if isinstance(likelihood, Multiclass) else None

    @property
    def observation_weights(self) -> Array | None:
        """Under `StudentT`, each observation's precision over that of the noise; or else None.

        It is about one for most, and near zero for an outlier.
        """
        if not isinstance(self._model.likelihood, StudentT):
            return None
        weights = self._latent.site_precisions() * self._model.noise.value
        return shaped(self._by_row(weights), self._latent)

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood of the data, at the estimate of any trend."""
        return self._latent.log_evidence()

    @property
    def jitter(self) -> float:
        """The share of each diagonal entry of K that had to be added to it."""
        return max(regression.factor.jitter for regression, _ in self._latent.regressions())

    @property
    def alpha(self) -> Array:
        """K⁻¹(y - mean), with the shape of y."""
        return shaped(self._by_row(self._latent.alpha(), shared=True), self._latent)

    @property
    def trend(self) -> TrendEstimate | None:
        """The estimate of the trend, or None if the mean is known."""
        found = self._latent.trend()
        return None if found is None else TrendEstimate(*self._shaped(found))

    @property
    def inducing_points(self) -> Array | None:
        """A copy of the points, (m, d), that the `Inducing` solver uses; None for other solvers."""
        points = self._latent.regressions()[0][0].factor.inducing_points
        return None if points is None else points.copy()

    @property
    def unexplained(self) -> float | None:
        """The prior variance that the `inducing_points` leave, as a mean over the training points.

        At given hyperparameters, the approximation is close if this is far below the noise. After
        a fit it proves nothing, since a fit lengthens the length scales until it is small. None
        unless the solver is `Inducing`.
        """
        return self._latent.regressions()[0][0].factor.unexplained

    def condition(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        y_var: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        client: Any = None,
    ) -> Posterior[Prior]:
        """Return the posterior given more data, as in `GP.condition`.

        An observation at a point that was given without y takes its place.
        The dense factor grows in O(n²) a point, and starts again only if the jitter must rise.
        An averaged model weighs each member by how well it predicted the new data, drops those
        that are left with no weight, and chooses its `prior` again.
        """
        if self._schema is None:
            return self.prior.condition(X, y, y_var=y_var, exposure=exposure, client=client)  # type: ignore[attr-defined, no-any-return]
        data = self._observe(X, y, y_var, exposure)
        with self._model.chosen_solver.connect(client) as lent:
            latent = conditioned(self._latent, data, Planner(lent))
        rows = self._rows
        if rows is not None:
            rows = np.r_[rows, len(self._latent.observed.X) : len(latent.observed.X)]
        return Posterior(self._prior_of(latent.model), diagnosed(latent, y is not None), None, rows)

    def log_likelihood(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        y_var: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        client: Any = None,
    ) -> float:
        """Return the joint log density of new observations, noise included.

        The arguments are those of `condition`.
        """
        if self._schema is None:
            return self.prior.log_likelihood(X, y, y_var=y_var, exposure=exposure, client=client)  # type: ignore[attr-defined, no-any-return]
        data = self._observe(X, required(y), y_var, exposure)
        with self._model.chosen_solver.connect(client) as lent:
            return self._latent.log_density(data, Planner(lent))

    def loo(self) -> Prediction:
        """Predict each observation from all the others, noise included, in closed form.

        The hyperparameters and their `weights` stay as they are; a trend is estimated again without
        each point. Copies that `gramian.fit` counted once are left out together. Under a
        likelihood it is the response given the other observations' sites.
        """
        prediction = self._latent.leave_one_out(slice(None) if self._rows is None else self._rows)
        return finished(prediction, self._latent, self._model.likelihood.is_gaussian)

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
        weights, *parts = latent.untransformed(keeps_kernel=False).explain(points)
        weights = self._by_row(weights.swapaxes(0, 1), shared=True).swapaxes(0, 1)
        return Explanation(weights, *self._shaped(parts))

    def predict_gradient(self, Q: ArrayLike) -> PredictionGradient:
        """Return the derivatives of the mean and the variance by the query point.

        A user's own function gets central differences, unless it has a ``gradient`` attribute.

        Parameters
        ----------
        Q : array_like, shape (m, d) or (m,)

        Returns
        -------
        PredictionGradient
        """
        points, latent = self._at(Q)
        d_mean, d_var = latent.input_gradients(points)
        return PredictionGradient(shaped(d_mean, latent), shaped(d_var, latent))

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()

    def _summary(self) -> Summary:
        from .summary import Summary

        return Summary(self._latent, len(self.X), self.fit_report)

    def _shaped(self, results: Sequence[Array]) -> list[Array]:
        return [shaped(values, self._latent) for values in results]

    def _observe(
        self, X: ArrayLike, y: ArrayLike | None, y_var: ArrayLike | None, exposure: ArrayLike | None
    ) -> Observations:
        """Check data that must agree with those so far."""
        assert self._schema is not None
        earlier = self._latent.observed
        if earlier.schema is not self._schema:
            earlier = earlier._replace(schema=self._schema)
        data = observe_for(self._model, X, y, y_var, exposure, earlier)[1]
        if y is not None:
            earlier.require_same_targets(data)
        return data

    def _by_row(self, values: Array, shared: bool = False) -> Array:
        """Values along the first axis, repeated for copies of a point or `shared` among them."""
        if self._rows is None:
            return values
        rows = np.r_[self._rows, len(self._latent.observed.X) : len(values)]
        return np.asarray((values[rows].T / np.bincount(rows)[rows]).T) if shared else values[rows]

    def _arguments(self) -> dict[str, Any]:
        stored = stored_latent(self._latent)
        return {
            "prior": self.prior,
            **stored,
            "members": tuple(map(self._prior_of, stored.get("members", ()))) or None,
            "rows": self._rows,
            "fit_report": self.fit_report,
        }

    @classmethod
    def _from_arguments(cls, **arguments: Any) -> Posterior[Any]:
        from .._fitting.report import FitReport

        prior, report = arguments["prior"], arguments["fit_report"]
        members = arguments.get("members") or ()
        if any(
            not isinstance(gp, Process) or isinstance(gp, Posterior) for gp in (prior, *members)
        ):
            raise TypeError("prior must be a GP, and so must each member")
        if not isinstance(report, FitReport | None):
            raise TypeError("fit_report must be a FitReport")
        latent = latent_from(prior._model, [member._model for member in members], arguments)
        return Posterior(prior, latent, report, rows_from(arguments, len(latent.observed.X)))


def diagnosed(latent: Latent, judges_data: bool = True) -> Latent:
    """The same distribution, after a warning if its model cannot hold the data."""
    if latent.model.likelihood.is_gaussian:
        for regression, _ in latent.regressions():
            warn_if_jitter_exceeds_noise(regression.factor)
    for regression, scales in given_data(latent).regressions() if judges_data else ():
        warn_if_dropped(regression.design)
        if latent.model.likelihood.is_gaussian:
            warn_if_contradicted(regression, scales)
    return latent
