"""The log likelihood as a JAX function, for models in NumPyro and other samplers."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ._extras import require
from ._fitting.fit import is_restricted
from ._fitting.log_posterior import likelihood_at, prepared_for_samplers, require_theta_shape
from ._inference.likelihoods import Multiclass
from ._inference.prepared import Prepared
from ._models.gp import GP
from ._types import Array, ArrayLike

if not TYPE_CHECKING:
    require("jax", "jax")

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.experimental.buffer_callback import buffer_callback

__all__ = ["log_likelihood"]


def log_likelihood(
    gp: GP, X: ArrayLike, *, exposure: ArrayLike | None = None, objective: str = "ml"
) -> Callable[..., jax.Array]:
    """Return the log likelihood of a model at the points X, as a function that JAX can transform.

    The function takes ``(theta, y, y_var=None)``, and gives what
    ``gp.with_theta(theta).log_likelihood(X, y, y_var=y_var)`` does, by the same solver. It works
    under `jax.jit` and `jax.vmap`, and has first derivatives by all three arguments. Values that
    are impossible, such as a `theta` outside the model's bounds, give minus infinity and
    derivatives of zero. The model's priors are not added.

    Parameters
    ----------
    gp : GP
        Its `GP.parameters` name the elements of `theta`.
    X, exposure
        As for `GP.condition`. They are constants, so they cannot be traced by JAX.
    objective : {"ml", "reml"}
        Whether a trend is held at its estimate, or integrated out under a flat prior.

    Returns
    -------
    callable
        It computes in float64 on the host, and its result has JAX's default precision.
    """
    if not isinstance(gp, GP):
        raise TypeError(f"gp must be a gm.GP, such as a posterior's prior, not {gp!r:.60}")
    if isinstance(gp.likelihood, Multiclass):
        raise ValueError(
            "JAX holds no labels. Give y a column of 0 and 1 for each class, and the model"
            " likelihood=gm.Bernoulli(), whose log likelihood is then that of Multiclass"
        )
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((X, exposure))):
        raise TypeError("X and exposure must be constants: call log_likelihood outside of JAX code")
    restricted, (X, exposure) = is_restricted(objective), copy.deepcopy((X, exposure))

    @jax.jit
    def traced(theta: jax.Array, y: jax.Array, y_var: jax.Array | None) -> jax.Array:
        """JAX runs this once for each set of shapes, so the points are prepared once too."""
        # The values are not known yet. These are possible under any transform or likelihood.
        some_y = np.full(y.shape, 1.0 if gp.transform else 0.0)
        some_y_var = None if y_var is None else np.ones(y_var.shape)
        prepared = prepared_for_samplers(*gp._observe(X, some_y, some_y_var, exposure))
        require_theta_shape(prepared.model, theta.shape)
        if y_var is None:
            return _differentiable(prepared, restricted)(theta, y)
        y_var = jnp.broadcast_to(y_var, len(y)) if y_var.ndim == 0 else y_var
        return _differentiable(prepared, restricted)(theta, y, y_var)

    def function(theta: Any, y: Any, y_var: Any = None) -> jax.Array:
        if not _holds_jax_arrays(y):  # data, in which a gap or a wrong count is a mistake to report
            y = gp._observe(X, y, None, exposure, kept=False)[1].y()
        result: jax.Array = traced(_real(theta), _real(y), None if y_var is None else _real(y_var))
        return result

    return function


def _holds_jax_arrays(values: Any) -> bool:
    return any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(values))


def _real(values: Any) -> jax.Array:
    return jnp.asarray(values if _holds_jax_arrays(values) else np.asarray(values, float), float)


def _differentiable(prepared: Prepared, restricted: bool) -> Callable[..., jax.Array]:
    """The function of theta, y and perhaps y_var. It finds only the derivatives that JAX needs."""

    def evaluate(arguments: Sequence[jax.Array], wanted: Sequence[bool]) -> list[jax.Array]:
        """The value, followed by its derivative by each of the arguments that is `wanted`."""
        shapes = [
            (),
            *(a.shape for a, is_wanted in zip(arguments, wanted, strict=True) if is_wanted),
        ]
        on_host = partial(_evaluate_on_host, prepared, restricted, wanted, shapes)
        return _call_back(on_host, shapes, arguments)

    @jax.custom_jvp
    def value(*arguments: jax.Array) -> jax.Array:
        return evaluate(arguments, [False] * len(arguments))[0]

    def value_and_change(arguments: Any, changes: Any) -> tuple[jax.Array, jax.Array]:
        wanted = [not isinstance(change, SymbolicZero) for change in changes]
        result, *derivatives = evaluate(arguments, wanted)
        moving = (change for change, is_wanted in zip(changes, wanted, strict=True) if is_wanted)
        return result, sum(map(jnp.vdot, derivatives, moving), jnp.zeros_like(result))

    value.defjvp(value_and_change, symbolic_zeros=True)
    return value


def _evaluate_on_host(
    prepared: Prepared,
    restricted: bool,
    wanted: Sequence[bool],
    shapes: Sequence[tuple[int, ...]],
    *arguments: Any,
) -> list[Array]:
    """The results of `likelihood_at` in these shapes, from copies of JAX's arguments."""
    theta, y, *known = (np.asarray(argument).astype(float) for argument in arguments)
    model, data = prepared.model, prepared.data._replace(Y=y.reshape(prepared.data.Y.shape))
    is_possible = not np.isinf(y).any() if model.kernel.has_outputs else np.isfinite(y).all()
    for y_var in known:
        data = data._replace(y_var=y_var.reshape(data.y_var.shape))
        is_possible = is_possible and 0 <= y_var.min() <= y_var.max() < math.inf
    if is_possible:
        model.likelihood.check(data)
        if results := likelihood_at(prepared, theta, restricted, data, *wanted):
            return [np.asarray(r).reshape(shape) for r, shape in zip(results, shapes, strict=True)]
    return [np.array(-math.inf), *map(np.zeros, shapes[1:])]


def _call_back(
    function: Callable[..., list[Array]],
    shapes: Sequence[tuple[int, ...]],
    arguments: Sequence[jax.Array],
) -> list[jax.Array]:
    """Call a NumPy function from compiled code. It gives arrays of these shapes."""
    dtype = arguments[0].dtype
    kinds = [jax.ShapeDtypeStruct(shape, dtype) for shape in shapes]  # type: ignore[no-untyped-call]

    def converting(*arrays: Any) -> list[Any]:
        with np.errstate(over="ignore"):
            return [result.astype(dtype, copy=False) for result in function(*arrays)]

    def in_place(context: Any, outputs: Any, *buffers: Any) -> None:
        for output, result in zip(outputs, converting(*buffers), strict=True):
            np.asarray(output)[...] = result

    # A pure callback moves its arrays between devices, which takes as long as the likelihood of a
    # series of thousands of points. On a CPU the arrays can be read where they are.
    if jax.default_backend() == "cpu":
        return list(buffer_callback(in_place, kinds, vmap_method="sequential")(*arguments))
    return list(jax.pure_callback(converting, kinds, *arguments, vmap_method="sequential"))
