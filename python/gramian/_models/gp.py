"""The prior: a kernel, a noise, a mean and a solver."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _inputs
from .._inference.likelihoods import GAUSSIAN, Likelihood
from .._inference.means import Mean, checked_mean
from .._inference.model import Model
from .._inference.noise import NoiseVariances
from .._inference.observations import Observations, required
from .._inference.per_target import PerTargetModel
from .._inference.planned import planned
from .._inference.planner import Planner
from .._inference.prepared import evidence_of, infer
from .._inference.reading import observe_for
from .._inference.transforms import checked_transform
from .._kernels import Kernel, PerTarget, checked_kernel
from .._parameters import Param, positive, real
from .._solvers import Solver
from .._types import Array, ArrayLike, Indices, Seed
from .._value import Value
from .posterior import Posterior, diagnosed
from .process import Process

# Fitting is imported on first use.
if TYPE_CHECKING:
    from .._fitting.fit import Settings
    from .._fitting.log_posterior import LogPosterior


class GP(Process, Value):
    """A Gaussian-process prior. It is immutable, and safe to share between threads.

    Parameters
    ----------
    kernel : Kernel
    noise : float or Param, optional
        The variance of the observations' errors. None is zero, until `fit` estimates it. With an
        `Outputs` or `PerTarget` kernel it may be a sequence, with one for each output or part.
    mean : float, callable, Mean, "constant", "linear", PolynomialTrend or Trend, optional
        A number (or one for each target), a function of points of shape (n, d), a `Mean` with
        parameters, or a trend to estimate. None is zero, until `fit` estimates a constant.
    solver : Solver, optional
        By default an exact one.
    likelihood : Likelihood, optional
        Such as `Bernoulli` or `Poisson`. By default the errors are Gaussian.
    transform : {None, "sqrt", "log"}
        The kernel, the noise and the mean then describe that transform of y. Results stay in the
        units of y: the function that is predicted and drawn is E[y | f].
    scales : sequence of float, optional
        For several targets, what each multiplies the kernel and the noise by. `fit` sets it.
    """

    def __init__(
        self,
        kernel: Kernel,
        noise: float | Param | Sequence[float | Param] | None = None,
        mean: Mean = None,
        solver: Solver | None = None,
        likelihood: Likelihood | Sequence[Likelihood] | None = None,
        *,
        transform: str | Sequence[str | None] | None = None,
        scales: Sequence[float] | None = None,
    ) -> None:
        if isinstance(kernel, PerTarget):
            if scales is not None:
                raise ValueError("each part of PerTarget holds its own scale: leave out scales=")
            vars(self)["_model"] = _per_target(kernel, noise, mean, solver, likelihood, transform)
            return
        if solver is not None and not isinstance(solver, Solver):
            raise TypeError(f"solver must be a solver such as gm.Dense(), not {solver!r}")
        if likelihood is not None and not isinstance(likelihood, Likelihood):
            raise TypeError(f"likelihood must be one such as gm.Poisson(), not {likelihood!r}")
        kernel = checked_kernel(kernel)
        if kernel.has_outputs and scales is not None:
            raise ValueError("an Outputs kernel holds each output's scale: leave out scales=")
        if transform is not None and likelihood is not None:
            raise ValueError(
                f"a transform takes Gaussian errors: a {type(likelihood).__name__} likelihood has"
                " its own link, or tails that would leave y without a mean. Leave out one of them"
            )
        vars(self)["_model"] = Model(
            kernel,
            NoiseVariances.checked(noise, kernel.has_outputs),
            checked_mean(mean),
            solver,
            None if scales is None else _checked_scales(scales),
            GAUSSIAN if likelihood is None else likelihood,
            checked_transform(transform),
        )

    @classmethod
    def _of(cls, model: Model) -> GP:
        """The prior of a model that has been checked."""
        prior = object.__new__(cls)
        vars(prior)["_model"] = model
        return prior

    @property
    def kernel(self) -> Kernel:
        """The covariance of the latent function."""
        return self._model.kernel

    @property
    def noise(self) -> Any:
        """The variance of the observations' errors: a float, a tuple by output, or None."""
        if isinstance(self._model, PerTargetModel):
            return self._of_parts("noise")
        noise = self._model.noise
        return (
            tuple(noise.value.tolist()) if noise.by_output else noise.value if noise.given else None
        )

    @property
    def mean(self) -> Mean:
        """The known mean, or the trend."""
        return self._model.mean

    @property
    def solver(self) -> Solver | None:
        """The solver, if one was named."""
        return self._model.solver

    @property
    def likelihood(self) -> Any:
        """None if the errors are Gaussian. Under `PerTarget`, a tuple if the parts' differ."""
        if isinstance(self._model, PerTargetModel):
            return self._of_parts("likelihood")
        return None if self._model.likelihood.is_gaussian else self._model.likelihood

    @property
    def transform(self) -> Any:
        """The name of the transform of y that the process models, or None; or one a part."""
        if isinstance(self._model, PerTargetModel):
            return self._of_parts("transform")
        return self._model.transform and self._model.transform.name

    @property
    def parts(self) -> tuple[GP, ...]:
        """Under `PerTarget`, the prior of each target or component; or else this prior alone."""
        if isinstance(self._model, PerTargetModel):
            return tuple(map(self._of, self._model.models))
        return (self,)

    def _of_parts(self, name: str) -> Any:
        return _common([getattr(part, name) for part in self.parts])

    @property
    def scales(self) -> tuple[float, ...] | None:
        """What each target multiplies the kernel and the noise by."""
        return self._model.scales

    def condition(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        y_var: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        client: Any = None,
    ) -> Posterior[GP]:
        """Return the posterior given data, with the hyperparameters as they are.

        Parameters
        ----------
        X : array_like, shape (n, d) or (n,)
        y : array_like, shape (n,), or (n, t) for t targets, optional
            Without it the variance shrinks and the mean stays, as for planned experiments.
        y_var : float, or array_like of shape (n,) or that of y, optional
            Known measurement variances, added to the noise.
        exposure : float or array_like of shape (n,), optional
            What the rate of a `Poisson` count is multiplied by.
        client : dask.distributed.Client, optional
            Share the work among its workers, with the `Vecchia` or `Inducing` solver. The answer
            is the same, and does not need the client afterwards.

        Returns
        -------
        Posterior
        """
        if y is None:
            points, schema = self._suited(
                *_inputs.read_points(X, "X", texts=self._model.has_levels)
            )
            observed = self._nothing(points, schema)
            model, pending = observe_for(self._model, X, None, y_var, exposure, observed)
            model = model.for_data(observed)
        else:
            (model, observed), pending = self._observe(X, y, y_var, exposure), None
        is_sized = (model.has_levels or model.kernel.has_outputs) and len(observed.X)
        with model.chosen_solver.connect(client) as lent:
            latent = diagnosed(
                planned(infer(model, observed, Planner(lent)), pending, Planner(lent))
            )
        return Posterior(self._of(model) if is_sized else self, latent)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        objective: str | None = None,
        restarts: int = 0,
        rng: Seed = 0,
        progress: bool | None = None,
        *,
        y_var: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        average: bool = False,
        client: Any = None,
    ) -> Posterior[GP]:
        """Return the posterior under the hyperparameters that make the data most likely.

        The kernel's numbers and a positive noise are starting values, beside others that are
        derived from the data. ``noise=0``, a numeric mean and whatever is `Fixed` are held. A
        summand without an amplitude gets one, a noise or mean of None is estimated, and
        each of several targets gets its own scale.

        Parameters
        ----------
        X, y, y_var, exposure, client
            As for `condition`.
        objective : {"ml", "reml"}, optional
            The likelihood, or the restricted one, which allows for what a trend takes from the
            data. The log densities of any priors are added. By default "ml", or to average "reml".
            Under a `likelihood` a trend is always integrated out, so it is "reml".
        restarts : int
            How many more searches to run, from random starts.
        rng : seed or numpy.random.Generator
            For those starts, and for the average.
        progress : bool, optional
            Whether to show a bar. By default a long fit does, in a terminal or a notebook.
        average : bool
            Average over the hyperparameters' posterior, as `gramian.fit` does. Parameters without a
            prior then get the default ones, within any bounds.

        Returns
        -------
        Posterior
            With a `fit_report`. Unless it is averaged, exactly what its `prior` gives for
            ``condition(X, y)``.
        """
        from .._fitting.copies import find_copies
        from .._fitting.fit import Settings

        model, data = self._observe(X, required(y), y_var, exposure)
        if objective is None:
            objective = "reml" if average else "ml"
        copies = find_copies(data, model.likelihood)
        count = copies.number if copies else 0
        settings = Settings(objective, restarts, rng, progress, average, average, count)
        return fitted(type(self), model, data, settings, client)

    def log_likelihood(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        y_var: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        client: Any = None,
    ) -> float:
        """Return the log density of y, noise included, at the estimate of any trend.

        The arguments are those of `condition`.
        """
        model, data = self._observe(X, required(y), y_var, exposure, kept=False)
        with model.chosen_solver.connect(client) as lent:
            return diagnosed(infer(model, data, Planner(lent)), False).log_evidence()

    def log_likelihood_and_gradient(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        y_var: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        client: Any = None,
    ) -> tuple[float, Array]:
        """Return `log_likelihood` and its exact gradient by `theta`.

        If the data set the size of a `Categorical` or `Outputs`, it is by the `theta` of
        ``condition(X, y).prior``, which has their parameters too.
        """
        model, data = self._observe(X, required(y), y_var, exposure, kept=False)
        vector = (model if model.has_levels or self.kernel.has_outputs else self._model).vector
        if model.kernel.python_calls:
            model = model.caching()
        with model.chosen_solver.connect(client) as lent:
            latent = diagnosed(infer(model, data, Planner(lent)), False)
            evidence, scales = evidence_of(latent, False), latent.scales()
            gradient = vector.pull_back(evidence.derivatives(scales, False)[0])
        return evidence.value(scales), _inputs.representable(gradient)

    def log_posterior(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        y_var: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        objective: str = "ml",
    ) -> LogPosterior:
        """Return `log_prior` plus the log likelihood, as a function of `theta` for samplers.

        The data are checked once, here. An impossible `theta` gives minus infinity, and nothing
        warns. The arguments are those of `fit`.

        Returns
        -------
        callable
            From `theta` to a float. Its ``value_and_gradient(theta)`` gives the gradient too.
        """
        from .._fitting.fit import is_restricted
        from .._fitting.log_posterior import LogPosterior

        model, data = self._observe(X, required(y), y_var, exposure)
        if model.likelihood.kernel and not self._model.likelihood.kernel:
            raise ValueError(
                "theta must hold all the parameters: give the likelihood its kernel, or fit first"
            )
        return LogPosterior(model, data, is_restricted(objective))

    @property
    def parameters(self) -> dict[str, float]:
        """The free parameters by name: the kernel's, the noise, the likelihood's and the mean's."""
        return dict(zip(self._model.names(), self._model.vector.parameters.tolist(), strict=True))

    def with_parameters(self, mapping: Mapping[str, float]) -> GP:
        """Return a prior with new values for some of the `parameters`."""
        values = self.parameters
        for name, value in mapping.items():
            if name not in values:
                raise ValueError(f"{name!r} is not one of the free parameters, {list(values)}")
            if isinstance(value, Param):
                raise TypeError(
                    f"{name} must be a plain number, not {value!r}. To hold or bound it, build a"
                    " new GP"
                )
            is_real = self._model.vector.is_real[list(values).index(name)]
            values[name] = (real if is_real else positive)(value, name).value
        return self._of(self._model.with_parameters(np.array(list(values.values()))))

    @property
    def theta(self) -> Array:
        """The logarithms of the `parameters`, for outside optimisers and samplers."""
        return self._model.vector.transformed(self._model.vector.parameters)

    def with_theta(self, theta: ArrayLike) -> GP:
        """Return a prior with this `theta`. It may lie outside the bounds: see `log_prior`."""
        vector, given = self._model.vector, _inputs.floats(theta, "theta")
        if given.shape != vector.parameters.shape:
            raise ValueError(
                f"theta has shape {given.shape}, but the parameters are {list(self.parameters)}"
            )
        return self._of(self._model.with_parameters(vector.untransformed(vector.checked(given))))

    def log_prior(self) -> float:
        """Return the log density of `theta` under the priors and bounds, up to a constant.

        A parameter without a prior is flat in its logarithm. Outside a bound it is minus infinity.
        """
        return self._model.vector.log_prior(self.theta)

    def _arguments(self) -> dict[str, Any]:
        return {
            "kernel": self.kernel,
            "noise": _common([part._model.noise.argument for part in self.parts]),
            "mean": self.mean,
            "solver": self.solver,
            "likelihood": self.likelihood,
            "transform": self.transform,
            "scales": self.scales,
        }

    def _observe(
        self,
        X: ArrayLike,
        y: ArrayLike,
        y_var: ArrayLike | None,
        exposure: ArrayLike | None,
        kept: bool = True,
    ) -> tuple[Model, Observations]:
        """The checked data, and the model for them."""
        model, data = observe_for(self._model, X, y, y_var, exposure, None, kept)
        if len(data.X) == 0 or model.has_levels:
            points, schema = self._suited(data.X, data.schema)
            data = data._replace(X=points, schema=schema)
        return model.for_data(data), data


def fitted(
    kind: type[GP],
    model: Model,
    data: Observations,
    settings: Settings,
    client: Any,
    rows: Indices | None = None,
) -> Posterior[GP]:
    """`GP.fit`, for checked data and the model for them. The `rows` are those of `Posterior`."""
    from .._fitting.fit import fit_model
    from .._fitting.per_target import joined_fits

    with model.chosen_solver.connect(client) as lent:
        if isinstance(model, PerTargetModel):
            pairs = zip(model.models, model.split(data), strict=True)
            fits = [fit_model(*pair, settings, lent) for pair in pairs]
            latent, report = joined_fits(model.kernel, data, fits)
        else:
            latent, report = fit_model(model, data, settings, lent)
    return Posterior(kind._of(latent.model), diagnosed(latent), report, rows)


def _per_target(
    kernel: PerTarget, noise: Any, mean: Any, solver: Any, likelihood: Any, transform: Any
) -> Model:
    """The model whose parts have these arguments. A sequence holds one for each part."""
    count = len(kernel.parts)

    def for_each(name: str, argument: Any) -> Any:
        if not isinstance(argument, list | tuple | np.ndarray):
            return [argument] * count
        if len(argument) != count:
            raise ValueError(f"{name} has {len(argument)} values, but PerTarget has {count} parts")
        return argument

    arguments = zip(
        kernel.parts,
        for_each("noise", noise),
        for_each("mean", checked_mean(mean)),
        [solver] * count,
        for_each("likelihood", likelihood),
        for_each("transform", transform),
        strict=True,
    )
    models = [GP(*others, transform=name)._model for *others, name in arguments]
    return PerTargetModel.checked(kernel, models)


def _common(values: list[Any]) -> Any:
    """The one value that all these have, or else a tuple of them."""
    return values[0] if all(value == values[0] for value in values) else tuple(values)


def _checked_scales(scales: ArrayLike) -> tuple[float, ...]:
    array = _inputs.floats(scales, "scales")
    if array.ndim != 1 or not len(array) or (array <= 0).any():
        raise ValueError(f"scales must hold one positive number for each target, not {scales!r}")
    return tuple(array.tolist())
