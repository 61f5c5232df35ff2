"""The prior: a kernel, a noise, a mean and a solver."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .. import _inputs, _parameters
from .._errors import JitterWarning, warn
from .._inference.gaussian import Design, Regression
from .._inference.means import Mean, checked_mean, is_trend, known_mean
from .._inference.observations import Observations, observe, required
from .._kernels import Kernel, checked_kernel
from .._parameters import Entry, is_free, value_of, with_value
from .._solvers import DEFAULT, Factor, Solver
from .._solvers.distributed import Connection
from .._types import Array, ArrayLike, Seed
from .._value import Value
from .posterior import Posterior
from .process import Process, State


class GP(Process, Value):
    """A Gaussian-process prior. It is immutable, and safe to share between threads.

    Parameters
    ----------
    kernel : Kernel
    noise : float or Param, optional
        The variance of the observations' errors. None is zero, until `fit` estimates it.
    mean : float, callable, "constant", "linear" or Trend, optional
        A number (or one for each target), a function of points of shape (n, d), or a trend to
        estimate. None is zero, until `fit` estimates a constant.
    solver : Solver, optional
        By default an exact one.
    scales : sequence of float, optional
        For several targets, what each multiplies the kernel and the noise by. `fit` sets it.
    """

    kernel: Kernel
    mean: Mean
    solver: Solver | None
    scales: tuple[float, ...] | None
    _noise: Entry | None
    _last_state: tuple[int, State] | None = None  # for points with this many columns

    def __init__(
        self,
        kernel: Kernel,
        noise: Entry | None = None,
        mean: Mean = None,
        solver: Solver | None = None,
        *,
        scales: Sequence[float] | None = None,
    ) -> None:
        if solver is not None and not isinstance(solver, Solver):
            raise TypeError(f"solver must be a solver such as gm.Dense(), not {solver!r}")
        vars(self).update(
            kernel=checked_kernel(kernel),
            _noise=None if noise is None else _checked_noise(noise),
            mean=checked_mean(mean),
            solver=solver,
            scales=None if scales is None else _checked_scales(scales),
        )

    @property
    def noise(self) -> float | None:
        """The variance of the observations' errors."""
        return None if self._noise is None else value_of(self._noise)

    def condition(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        y_var: ArrayLike | None = None,
        client: Any = None,
    ) -> Posterior:
        """Return the posterior given data, with the hyperparameters as they are.

        Parameters
        ----------
        X : array_like, shape (n, d) or (n,)
        y : array_like, shape (n,), or (n, t) for t targets, optional
            Without it the variance shrinks and the mean stays, as for planned experiments.
        y_var : float or array_like of shape (n,), optional
            Known measurement variances, added to the noise.
        client : dask.distributed.Client, optional
            Share the work among its workers, with the `Vecchia` or `Inducing` solver. The answer
            is the same, and does not need the client afterwards.

        Returns
        -------
        Posterior
        """
        data = self._observe(X, y, y_var)
        with self._solver._connect(client) as lent:
            if y is None:
                return Posterior(self, self._regress(self._nothing(data.X)))._awaiting(data, lent)
            return Posterior(self, self._regress(data, client=lent))

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        objective: str = "ml",
        restarts: int = 0,
        rng: Seed = 0,
        progress: bool | None = None,
        *,
        y_var: ArrayLike | None = None,
        client: Any = None,
    ) -> Posterior:
        """Return the posterior under the hyperparameters that make the data most likely.

        The kernel's numbers and a positive noise are starting values, beside others that are
        derived from the data. ``noise=0``, a numeric mean and whatever is `Fixed` are held. A
        summand without an amplitude gets one, a noise or mean of None is estimated, and without
        `y_var` each of several targets gets its own scale.

        Parameters
        ----------
        X, y, y_var, client
            As for `condition`.
        objective : {"ml", "reml"}
            The likelihood, or the restricted one, which allows for what a trend takes from the
            data. The log densities of any priors are added.
        restarts : int
            How many more searches to run, from random starts.
        rng : seed or numpy.random.Generator
            For those starts.
        progress : bool, optional
            Whether to show a bar. By default a long fit does, in a terminal or a notebook.

        Returns
        -------
        Posterior
            Exactly what its `prior` gives for ``condition(X, y)``, with a `fit_report`.
        """
        from .._fitting.fit import fit_model

        data = observe(X, required(y), y_var)
        return fit_model(self, data, objective, restarts, rng, progress, client)

    def log_likelihood(
        self, X: ArrayLike, y: ArrayLike, *, y_var: ArrayLike | None = None, client: Any = None
    ) -> float:
        """Return the log density of y, noise included, at the estimate of any trend.

        The arguments are those of `condition`.
        """
        data = self._observe(X, required(y), y_var, False)
        with self._solver._connect(client) as lent:
            return self._regress(data, client=lent).log_likelihood(self._scales)

    def log_likelihood_and_gradient(
        self, X: ArrayLike, y: ArrayLike, *, y_var: ArrayLike | None = None, client: Any = None
    ) -> tuple[float, Array]:
        """Return `log_likelihood` and its exact gradient by `theta`."""
        data = self._observe(X, required(y), y_var, False)
        with self._solver._connect(client) as lent:
            regression = self._regress(data, client=lent, kernel=self.kernel._remembering())
            gradient = regression.gradient(self._scales)
        gradient[-1] *= regression.factor.noise
        return regression.log_likelihood(self._scales), _inputs.representable(gradient[self._free])

    @property
    def parameters(self) -> dict[str, float]:
        """The free parameters by name: the kernel's from left to right, then the noise."""
        names, entries = [*self.kernel._names(), "noise"], self._entries()
        return {names[i]: value_of(entries[i]) for i in self._free}

    def with_parameters(self, mapping: Mapping[str, float]) -> GP:
        """Return a prior with new values for some of the `parameters`."""
        values = self.parameters
        for name, value in mapping.items():
            if name not in values:
                raise ValueError(f"{name!r} is not one of the free parameters, {list(values)}")
            if isinstance(value, _parameters.Param):
                raise TypeError(
                    f"{name} must be a plain number, not {value!r}. To hold or bound it, build a"
                    " new GP"
                )
            values[name] = value_of(_parameters.scalar(value, name))
        return self._with_free(list(values.values()))

    @property
    def theta(self) -> Array:
        """The logarithms of the `parameters`, for outside optimisers and samplers."""
        return np.asarray(np.log(self._values[self._free]))

    def with_theta(self, theta: ArrayLike) -> GP:
        """Return a prior with this `theta`. It may lie outside the bounds: see `log_prior`."""
        logs = _inputs.floats(theta, "theta")
        if logs.shape != self._free.shape:
            raise ValueError(
                f"theta has shape {logs.shape}, but the parameters are {list(self.parameters)}"
            )
        if max(map(abs, logs.tolist()), default=0) > 700:
            raise ValueError(
                f"theta must lie within ±700, but does not at index {np.abs(logs).argmax()}"
            )
        return self._with_free(np.exp(logs))

    def log_prior(self) -> float:
        """Return the log density of `theta` under the priors and bounds, up to a constant.

        A parameter without a prior is flat in its logarithm. Outside a bound it is minus infinity.
        """
        return float(sum(_parameters.log_density(e) for e in self._entries() if is_free(e)))

    def _entries(self) -> list[Entry]:
        """Every hyperparameter, in the order of a factor's gradient."""
        return [*self.kernel._entries(), self._noise or 0.0]

    @cached_property
    def _free(self) -> np.ndarray[Any, np.dtype[np.intp]]:
        """The positions of `theta` among the entries."""
        return np.flatnonzero([is_free(e) for e in self._entries()])

    @cached_property
    def _values(self) -> Array:
        """Those of the entries."""
        return np.array([value_of(entry) for entry in self._entries()])

    def _with_free(self, free: ArrayLike) -> GP:
        values = self._values.copy()
        values[self._free] = free
        twin = object.__new__(type(self))
        vars(twin).update(
            vars(self),
            kernel=self.kernel._with_values(values[:-1]),
            _noise=None if self._noise is None else with_value(self._noise, values.item(-1)),
            _values=values,
            _last_state=None,
        )
        return twin

    def _arguments(self) -> dict[str, Any]:
        return {
            "kernel": self.kernel,
            "noise": self._noise,
            "mean": self.mean,
            "solver": self.solver,
            "scales": self.scales,
        }

    @property
    def _prior(self) -> GP:  # type: ignore[override]
        return self

    @property
    def _scales(self) -> Array | None:
        return None if self.scales is None else np.array(self.scales)

    @property
    def _solver(self) -> Solver:
        return self.solver or DEFAULT

    def _state(self, Q: Array) -> State:
        if is_trend(self.mean):
            raise ValueError(
                "this model's trend is unknown until it has data: call condition or fit first,"
                " or give it a numeric mean"
            )
        # Only a mean function can change the number of targets from call to call.
        if (last := self._last_state) and last[0] == Q.shape[1] and not callable(self.mean):
            return last[1]
        regression = self._regress(self._nothing(Q))
        state = State(regression, regression)
        vars(self)["_last_state"] = Q.shape[1], state
        return state

    def _observe(
        self, X: ArrayLike, y: ArrayLike | None, y_var: ArrayLike | None, kept: bool = True
    ) -> Observations:
        data = observe(X, y, y_var, None, kept)
        return data if len(data.X) else data._replace(X=self._widened(data.X))

    def _nothing(self, like: Array) -> Observations:
        """No observations, of as many targets as the scales or the mean imply."""
        mean = known_mean(self.mean, like[:1], None) if self.scales is None else 0.0
        t = len(self.scales) if self.scales else 1 if isinstance(mean, float) else mean.shape[1]
        return Observations(like[:0].copy(), np.empty((0, t)), np.empty(0), t == 1, None)

    def _design(self, data: Observations, client: Connection | None = None) -> Design:
        if self.scales is not None:
            if len(self.scales) != data.Y.shape[1]:
                raise ValueError(
                    f"there are {len(self.scales)} scales, but y has {data.Y.shape[1]} target(s)"
                )
            if data.y_var.any():
                raise ValueError(
                    "y_var is the same for every target, so it cannot be added to a model in which"
                    " each has its own scale. Fit with y_var, or model each target alone"
                )
        return Design(self.mean, data, None, client)

    def _regress(
        self,
        data: Observations,
        floor: float = 0.0,
        solver: Solver | None = None,
        client: Connection | None = None,
        kernel: Kernel | None = None,
    ) -> Regression:
        design, kernel = self._design(data, client), kernel or self.kernel
        plan = (solver or self._solver)._plan(kernel, design.problem)
        return self._accept(design, plan(kernel, self.noise or 0.0, floor))

    @staticmethod
    def _accept(design: Design, factor: Factor) -> Regression:
        """The regression on a factor, with a warning if its jitter swamps the noise."""
        _inputs.representable(factor.squares)
        if factor.jitter > 0:
            noise = factor.noise + factor.problem.y_var
            added = factor.total_noise() - noise
            swamped = np.flatnonzero((noise > 0) & (added > 0.01 * noise))
            if len(swamped):
                i = swamped[0]
                warn(
                    f"float64 cannot resolve a noise variance of {noise[i]:.3g} beside this kernel:"
                    f" a jitter of {added[i]:.3g} had to be added to it. Raise the noise above"
                    f" {100 * added[i]:.3g}, lower the amplitude, or use noise=0 to interpolate",
                    JitterWarning,
                )
        return Regression(design, factor).refined()


def _checked_noise(noise: Any) -> Entry:
    if isinstance(noise, list | tuple | np.ndarray) and np.ndim(noise) > 0:
        raise ValueError("noise must be one variance. Pass one for each point as y_var=")
    return _parameters.scalar(noise, "noise", zero_allowed=True)


def _checked_scales(scales: ArrayLike) -> tuple[float, ...]:
    array = _inputs.floats(scales, "scales")
    if array.ndim != 1 or not len(array) or (array <= 0).any():
        raise ValueError(f"scales must hold one positive number for each target, not {scales!r}")
    return tuple(array.tolist())
