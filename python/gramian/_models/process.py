"""What priors and posteriors have in common: a prior is a posterior of no data."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from .. import _inputs, _memory
from .._inference.latent import DrawRequest, Latent
from .._inference.means import is_trend, known_mean
from .._inference.model import Model
from .._inference.observations import Observations, known_variances
from .._inference.per_target import PerTargetModel
from .._inference.predictions import Prediction
from .._inference.prepared import infer
from .._inference.reading import checked_exposure
from .._inputs import Schema
from .._kernels.outputs import output_count
from .._types import Array, ArrayLike, Indices, Seed
from .._value import Immutable
from .functions import SampledFunctions
from .results import finished, shaped


class Process(Immutable, abstract=True):
    """A Gaussian process: a `GP`, or the `Posterior` of one."""

    _model: Model
    #: Given the data. Without any points it is made for each call, whose columns may differ.
    _latent: Latent | None = None
    #: That of the data's points, if there are any.
    _schema: Schema | None = None

    def _at(self, Q: ArrayLike, like: Schema | None = None) -> tuple[Array, Latent]:
        """The checked queries, and the distribution that answers them."""
        if self._schema is not None and self._latent is not None:
            return _inputs.read_points(Q, "Q", self._schema)[0], self._latent
        if is_trend(self._model.mean):
            raise ValueError(
                "this model's trend is unknown until it has data: call condition or fit first,"
                " or give it a numeric mean"
            )
        texts = self._model.has_levels
        points, schema = self._suited(*_inputs.read_points(Q, "Q", like, "their first call", texts))
        nothing = self._nothing(points, schema)
        return points, infer(self._model.for_data(nothing), nothing)

    def _suited(self, points: Array, schema: Schema) -> tuple[Array, Schema]:
        """With the kernel's levels. An empty list has no width, so it takes one that suits it."""
        if len(points) or schema.names:
            return points, self._model.with_levels(points, schema)
        width = max(schema.width, self._model.kernel.fewest_columns())
        return points.reshape(0, width), Schema(width, None, None)

    def _nothing(self, points: Array, schema: Schema) -> Observations:
        """No observations, of as many targets as the data, the scales or the mean imply."""
        if self._latent is not None:
            observed = self._latent.observed
            return observed._replace(X=points[:0].copy(), schema=schema)
        scales, likelihood = self._model.scales, self._model.likelihood
        if isinstance(self._model, PerTargetModel):
            return Observations.none(schema, self._model.target_count)
        if likelihood.targets:
            return Observations.none(schema, likelihood.targets)._replace(flat=False)
        mean = known_mean(self._model.mean, points[:1], None) if scales is None else 0.0
        t = len(scales) if scales else 1 if isinstance(mean, float) else mean.shape[1]
        if self._model.kernel.has_outputs:
            t = output_count(self._model.kernel) or self._model.noise.by_output * len(
                self._model.noise.given
            )
            if not t:
                raise ValueError(
                    "this model's number of outputs is unknown until it has data: call condition or"
                    " fit first, or give Outputs a covariance"
                )
        return Observations.none(schema, t)

    def predict(
        self,
        Q: ArrayLike,
        *,
        include_noise: bool = False,
        y_var: ArrayLike | None = None,
        component: int | None = None,
        client: Any = None,
    ) -> Prediction:
        """Return the mean and variance of the latent function at each query.

        Parameters
        ----------
        Q : array_like, shape (m, d) or (m,)
        include_noise : bool
            Add the model's noise, to predict an observation.
        y_var : float, or array_like of shape (m,) or (m, t), optional
            Known variances to add.
        component : int, optional
            Predict only this summand of the kernel, without the model's mean, and on the scale of
            any transform. In an average, only members with the kernel of `prior` take part.
        client : dask.distributed.Client, optional
            Share the queries among its workers, with the `Vecchia` or `Inducing` solver.

        Returns
        -------
        Prediction
        """
        points, latent = self._at(Q)
        latent = latent if component is None else latent.untransformed(keeps_kernel=True)
        with self._model.chosen_solver.connect(client) as lent:
            prediction = latent.predict(points, component, include_noise, lent)
        if y_var is not None:
            prediction = prediction._with_errors(_known(y_var, Q, len(points), latent))
        return finished(prediction, latent)

    def predict_response(self, Q: ArrayLike, *, exposure: ArrayLike | None = None) -> Prediction:
        """Return the distribution of a new observation at each query, under any likelihood.

        For classes, its mean is the probability. Its `interval` has its own quantiles.

        Parameters
        ----------
        Q : array_like, shape (m, d) or (m,)
        exposure : float or array_like of shape (m,), optional
            What the rate of a `Poisson` count is multiplied by.

        Returns
        -------
        Prediction
        """
        if exposure is not None:
            _inputs.check_aligned(Q=Q, exposure=exposure)
        points, latent = self._at(Q)
        prediction = latent.response(points, checked_exposure(self._model, exposure, len(points)))
        return finished(prediction, latent, self._model.likelihood.is_gaussian)

    def predict_mean(
        self, Q: ArrayLike, *, component: int | None = None, client: Any = None
    ) -> Array:
        """Return the mean alone, which is much cheaper than the variance. See `predict`."""
        points, latent = self._at(Q)
        latent = latent if component is None else latent.untransformed(keeps_kernel=True)
        with self._model.chosen_solver.connect(client) as lent:
            return shaped(latent.mean(points, component, lent), latent)

    def covariance(
        self,
        Q: ArrayLike,
        Q2: ArrayLike | None = None,
        *,
        include_noise: bool = False,
        y_var: ArrayLike | None = None,
        cross: bool = False,
    ) -> Array:
        """Return the covariance of the latent function between two sets of queries.

        Parameters
        ----------
        Q : array_like, shape (m, d) or (m,)
        Q2 : array_like, shape (k, d) or (k,), optional
            By default Q. The result is then exactly symmetric, and its diagonal is raised by its
            rounding bound, so that it can be factored: (n + m) eps times the prior variance, or
            times the variance itself where a trend makes that the larger.
        include_noise, y_var
            As in `predict`; only without Q2.
        cross : bool
            Give the covariances between different targets too, which `Outputs` makes.

        Returns
        -------
        ndarray, shape (m, k), or (m, k, t) for t targets; with `cross`, (m, t, k, t)
        """
        first, latent = self._at(Q)
        if Q2 is None:
            known = None if y_var is None else _known(y_var, Q, len(first), latent)
            return _covariance(latent, first, None, include_noise, known, cross)
        if include_noise or y_var is not None:
            raise ValueError("noise belongs to the covariance of Q with itself: leave out Q2")
        if len(first):
            like = _inputs.read_points(Q, "Q", latent.observed.schema)[1]
            second = _inputs.read_points(Q2, "Q2", like, "Q")[0]
        else:
            second, latent = self._at(Q2)
            first = second[:0]
        return _covariance(latent, first, second, False, None, cross)

    def predict_average(
        self, Q: ArrayLike, groups: ArrayLike | None = None, weights: ArrayLike | None = None
    ) -> Prediction:
        """Predict the weighted mean of the function over each group of queries: block kriging.

        It takes memory linear in the queries. An integral is a mean times the region's size.

        Parameters
        ----------
        Q : array_like, shape (m, d) or (m,)
        groups : array_like of shape (m,), optional
            Each query's group, as a number or a text. By default all are in one group.
        weights : array_like of shape (m,), optional
            Each query's share of its group, such as a cell's area. They need not sum to one.

        Returns
        -------
        Prediction
            With a row for each group, in sorted order. Under a transform its mean and variance are
            exact, and its `interval` is that of the log-normal distribution that has them.
        """
        from .._inference.regions import Regions, predict_average

        _inputs.check_aligned(Q=Q, groups=groups, weights=weights)
        points, latent = self._at(Q)
        return finished(predict_average(latent, Regions.read(points, groups, weights)), latent)

    def select_points(self, candidates: ArrayLike, count: int) -> Indices:
        """Choose the candidates whose observation most lowers the variance, summed over them all.

        Each is the best given those before it, and the model's noise is allowed for. Of more than
        4,096 candidates, a sample of that size stands for all. It favours the uncertain ones.

        Parameters
        ----------
        candidates : array_like, shape (m, d) or (m,)
        count : int

        Returns
        -------
        ndarray of int, shape (count,)
            Distinct positions among the candidates, in the order chosen.
        """
        from .._inference.designs import select_points

        points, latent = self._at(candidates)
        if (count := _inputs.integer(count, "count")) > len(points):
            raise ValueError(f"count is {count}, but there are only {len(points)} candidates")
        return select_points(latent, points, count) if count else np.empty(0, np.intp)

    def sample(
        self,
        Q: ArrayLike,
        size: int | None = None,
        rng: Seed = None,
        method: Literal["auto", "sqrt", "cholesky"] = "auto",
        *,
        include_noise: bool = False,
        y_var: ArrayLike | None = None,
    ) -> Array:
        """Draw the function jointly at the queries.

        Parameters
        ----------
        Q : array_like, shape (m, d) or (m,)
        size : int, optional
            The number of draws. Without it there is one, and no axis for it.
        rng : seed or numpy.random.Generator, optional
        method : {"auto", "sqrt", "cholesky"}
            With z = ``rng.standard_normal((size, m))``, "sqrt" gives mean + z M and "cholesky"
            gives mean + z Lᵀ. "auto" avoids forming the covariance where it can. An averaged model
            first chooses a member for each draw.
        include_noise, y_var
            As in `predict`.

        Returns
        -------
        ndarray, shape (size, m), or (size, m, t) for t targets
        """
        if method not in ("auto", "sqrt", "cholesky"):
            raise ValueError(f"method must be 'auto', 'sqrt' or 'cholesky', not {method!r}")
        points, latent = self._at(Q)
        count = 1 if size is None else _inputs.integer(size, "size")
        known = None if y_var is None else _known(y_var, Q, len(points), latent)
        _memory.require(2 * latent.observed.Y.shape[1] * count * len(points), "these draws")
        request = DrawRequest(count, np.random.default_rng(rng), method, include_noise, known)
        draws = shaped(latent.draw(points, request), latent)
        return draws[0] if size is None else draws

    def sample_functions(
        self, size: int, rng: Seed = None, *, waves: int = 1024
    ) -> SampledFunctions:
        """Draw whole latent functions, to evaluate and differentiate anywhere, again and again.

        Unlike `sample`, this is approximate: the prior is a finite sum of random waves.

        Parameters
        ----------
        size : int
            The number of functions.
        rng : seed or numpy.random.Generator, optional
        waves : int
            Frequencies for each summand of the kernel. The error falls as their square root.

        Returns
        -------
        SampledFunctions
            A callable from Q to an array of shape (size, len(Q)), with a method ``gradient(Q)``.
        """
        return SampledFunctions(self, size, rng, waves)


def _covariance(
    latent: Latent, Q: Array, Q2: Array | None, with_noise: bool, known: Array | None, cross: bool
) -> Array:
    if cross:
        size = len(Q) * len(Q if Q2 is None else Q2) * latent.observed.Y.shape[1] ** 2
        _memory.require(3 * size, "this covariance")
    C = (latent.cross_covariance if cross else latent.covariance)(Q, Q2, with_noise)
    if known is not None:
        np.einsum("itit->ti" if cross else "iit->ti", C)[...] += known.T
    return _inputs.representable(C) if cross else shaped(C, latent)


def _known(y_var: ArrayLike, Q: ArrayLike, m: int, latent: Latent) -> Array:
    """The known variances of m queries: (m, 1) or (m, t)."""
    _inputs.check_aligned(Q=Q, y_var=y_var)
    known = known_variances(y_var, m, latent.observed.Y.shape[1], latent.observed.target_names)
    return known if known.ndim > 1 else known[:, None]
