"""What priors and posteriors have in common: a prior is a posterior of no data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from .. import _inputs, _memory
from .._inference.gaussian import Regression
from .._inference.observations import Observations, checked_points
from .._isa import core
from .._kernels import Kernel
from .._types import EPS, Array, ArrayLike, Seed
from .._value import Immutable
from .functions import SampledFunctions
from .results import Prediction

if TYPE_CHECKING:
    from .gp import GP


class State(NamedTuple):
    """The regressions that answer a query. They are one object unless some points have no y."""

    centre: Regression  # over the points that have a y: gives the mean
    spread: Regression  # over all points: gives the variance


class Process(Immutable):
    """A Gaussian process: a `GP`, or the `Posterior` of one."""

    _data: Observations | None = None
    #: How many the data have, if there are any data.
    _columns: int | None = None
    _prior: GP

    def _state(self, Q: Array) -> State:
        raise NotImplementedError

    def _queries(self, Q: ArrayLike) -> Array:
        if core.is_clean(Q) and Q.ndim == 2 and Q.shape[1] == self._columns:
            return Q  # type: ignore[no-any-return]
        points = checked_points(Q, "Q", self._data)
        return points if len(points) or self._columns else self._widened(points)

    def _widened(self, empty: Array) -> Array:
        """An empty list has no width to go by, so it takes one that suits the kernel."""
        return empty.reshape(0, max(empty.shape[1], self._prior.kernel._fewest_columns()))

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
        y_var : float or array_like of shape (m,), optional
            Known variances to add.
        component : int, optional
            Predict only this summand of the kernel, without the model's mean.
        client : dask.distributed.Client, optional
            Share the queries among its workers, with the `Vecchia` or `Inducing` solver.

        Returns
        -------
        Prediction
        """
        Q = self._queries(Q)
        state = self._state(Q)
        centre, spread = state.centre, state.spread
        factor, design, whole = spread.factor, spread.design, component is None
        part = factor.kernel if whole else self._part(component)
        if client is None:
            mean, var = factor.predict(Q, True, part)
        else:
            mean, var = self._smooth(spread, Q, True, part, client)
        if design.mean is not None:
            mean = spread.moments(Q, mean, var, whole)
        if centre is not spread:
            mean = centre.moments(Q, self._smooth(centre, Q, False, part, client)[0], None, whole)
        if include_noise:
            var += factor.noise
        if design.data.flat and self._prior.scales is None and core.is_clean(mean):
            mean = mean.ravel()
        else:
            mean, var = self._shaped(state, mean), self._per_target(state, var)
        if y_var is not None:
            var.T[...] += _inputs.variances(y_var, "y_var", len(Q))
        return Prediction(mean, var)

    def predict_mean(
        self, Q: ArrayLike, *, component: int | None = None, client: Any = None
    ) -> Array:
        """Return the mean alone, which is much cheaper than the variance. See `predict`."""
        Q = self._queries(Q)
        centre, _ = state = self._state(Q)
        smoothed = self._smooth(centre, Q, False, self._part(component), client)[0]
        return self._shaped(state, centre.moments(Q, smoothed, None, component is None))

    def covariance(
        self,
        Q: ArrayLike,
        Q2: ArrayLike | None = None,
        *,
        include_noise: bool = False,
        y_var: ArrayLike | None = None,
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

        Returns
        -------
        ndarray, shape (m, k), or (m, k, t) for t targets
        """
        first = self._queries(Q)
        if Q2 is not None and not len(first):
            first = self._queries(Q2)[:0]
        state = self._state(first)
        if Q2 is None:
            C = self._per_target(state, self._joint(state, first, include_noise)[0])
            if y_var is not None:
                diagonal = np.einsum("ii...->...i", C)
                diagonal += _inputs.variances(y_var, "y_var", len(first))
            return C
        if include_noise or y_var is not None:
            raise ValueError("noise belongs to the covariance of Q with itself: leave out Q2")
        _inputs.column_names(Q2, "Q2", _inputs.column_names(Q, "Q"))
        _inputs.column_names(Q2, "Q2", self._data.columns if self._data else None)
        second = _inputs.points(Q2, "Q2", first.shape[1], "Q")
        return self._per_target(state, state.spread.covariance(first, second))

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
            gives mean + z Lᵀ. "auto" avoids forming the covariance where it can.
        include_noise, y_var
            As in `predict`.

        Returns
        -------
        ndarray, shape (size, m), or (size, m, t) for t targets
        """
        if method not in ("auto", "sqrt", "cholesky"):
            raise ValueError(f"method must be 'auto', 'sqrt' or 'cholesky', not {method!r}")
        Q = self._queries(Q)
        count = 1 if size is None else _inputs.integer(size, "size")
        known = None if y_var is None else _inputs.variances(y_var, "y_var", len(Q))
        centre, _ = state = self._state(Q)
        rng, t, scales = np.random.default_rng(rng), centre.design.targets, self._prior.scales
        _memory.require(2 * t * count * len(Q), "these draws")

        # Known variances do not scale with a target, so with scales they are drawn apart.
        joint_known = known if scales is None else None
        draws = self._deviations(state, Q, t * count, rng, method, include_noise, joint_known)
        draws = draws.reshape(t, count, len(Q)).transpose(1, 2, 0)
        if scales is not None:
            draws *= np.sqrt(scales)
            if known is not None:
                draws += np.sqrt(known)[:, None] * rng.standard_normal(draws.shape)
        draws += centre.expected(Q)
        draws = self._shaped(state, draws)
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

    def _smooth(
        self, regression: Regression, Q: Array, variance: bool, part: Kernel, client: Any
    ) -> tuple[Array, Array]:
        """`Factor.predict`, here or on a cluster. A prior's is not worth sending."""
        factor = regression.factor
        if client is None:
            return factor.predict(Q, variance, part)
        with self._prior._solver._connect(client) as lent:
            if len(factor.problem.X) == 0:
                return factor.predict(Q, variance, part)
            return factor.predict_on(lent, Q, variance, part)

    def _deviations(
        self,
        state: State,
        Q: Array,
        count: int,
        rng: np.random.Generator,
        method: str,
        include_noise: bool,
        known: Array | None,
    ) -> Array:
        """(count, m): draws of mean zero."""
        spread, factor = state.spread, state.spread.factor
        if method == "auto":
            draws = self._prior._solver._draw(factor, Q, count, rng)
            if draws is not None:
                if spread.design.basis is not None:
                    U = spread.trend_root(Q)
                    draws += core.product(rng.standard_normal((count, U.shape[1])), U.T)
                if include_noise or known is not None:
                    noise = include_noise * factor.noise + (0 if known is None else known)
                    draws += np.sqrt(noise) * rng.standard_normal(draws.shape)
                return draws
        advice = "Draw at fewer points, or from a model with solver=gm.Vecchia()"
        _memory.require(2 * len(Q) ** 2, f"a joint draw at {len(Q)} points", advice)
        C, scale = self._joint(state, Q, include_noise)
        if known is not None:
            np.einsum("ii->i", C)[...] += known
        z = rng.standard_normal((count, len(Q)))
        return factor.colour(z, C, np.maximum(scale, C.diagonal()), method == "sqrt")

    @staticmethod
    def _joint(state: State, Q: Array, include_noise: bool) -> tuple[Array, Array]:
        """The covariance of Q with itself, and the variances that its rounding scales with."""
        factor = state.spread.factor
        C, prior = state.spread.covariance(Q, None), factor.prior_variance(Q)
        # Only a Custom function gives a negative prior variance, which must stay to be refused.
        diagonal = np.maximum(C.diagonal(), np.minimum(prior, 0.0))
        scale = np.maximum(prior, diagonal)
        diagonal += (len(factor.problem.X) + len(Q)) * EPS * scale
        C.flat[:: len(C) + 1] = diagonal + factor.noise if include_noise else diagonal
        return C, scale

    def _part(self, component: int | None) -> Kernel:
        kernel = self._prior.kernel
        if component is None:
            return kernel
        count = len(kernel.summands)
        return kernel.summands[_inputs.integer(component, "component", -count, count - 1)]

    def _per_target(self, state: State, variance: Array) -> Array:
        """A variance or covariance of the unscaled process, as the user sees it."""
        design, scales = state.centre.design, self._prior.scales
        _inputs.representable(variance)
        if design.data.flat:
            return variance if scales is None else variance * scales[0]
        _memory.require(variance.size * design.targets, "this result, for every target,")
        return variance[..., None] * (
            np.ones(design.targets) if scales is None else np.array(scales)
        )

    @staticmethod
    def _shaped(state: State, values: Array) -> Array:
        """Values with a last axis for the targets, without it if y had none."""
        _inputs.representable(values)
        return values.squeeze(-1) if state.centre.design.data.flat else values
