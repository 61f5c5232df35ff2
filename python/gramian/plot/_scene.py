"""What a picture needs to know of a model: its data, its columns, and where to ask it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .. import _inputs
from .._extras import require
from .._kernels import for_schema
from .._kernels.embedding import embedded, unfolded
from .._kernels.maps import sphere_of, wraps_around
from .._models.posterior import Posterior
from .._models.process import Process
from .._types import Array, ArrayLike
from ._canvas import PLAIN

_FEWEST_ON_A_LINE = 400
_POINTS_A_LENGTH_SCALE = 4
_MOST_NAMED_LEVELS = 8  # along one axis
_MICROSECONDS_A_DAY = 86_400e6
#: Two columns whose ranges differ by more than this are taken to have different units.
_MOST_ELONGATED = 10
#: A map is cut elsewhere than the data are, if that leaves less than this share of its width.
_WORTH_UNWRAPPING = 0.75


class Scene:
    """One target of a model, on points with at most `most` columns."""

    def __init__(self, model: Process, Q: ArrayLike | None, target: int, most: int | None) -> None:
        if not isinstance(model, Process):
            raise TypeError(f"model must be a GP or a Posterior, not a {type(model).__name__}")
        self._target = target
        #: The user's queries, if there are any.
        self.Q: Array | None = None
        if Q is not None:
            self.Q, self.schema = _inputs.read_points(Q, "Q", model._schema)
            if len(self.Q) == 0:
                raise ValueError("Q holds no points to plot")
        elif model._schema is not None:
            self.schema = model._schema
        else:
            raise ValueError("Q is needed for a model without data: pass the points to plot at")
        self.d = d = self.schema.width
        self.kinds = self.schema.kinds or ("number",) * d
        self.kernel = for_schema(model._model.kernel, self.schema)
        self.sphere = sphere_of(self.kernel)

        #: The data. Points that were given without y come last in X.
        self.X, self.y, self.y_var = np.empty((0, d)), np.empty(0), np.empty(0)
        self.y_name: str | None = None
        if isinstance(model, Posterior) and model._schema is not None:
            observed = model._latent.observed
            self.X, self.y = model.X, self.of_target(model._by_row(observed.Y))
            with np.errstate(invalid="ignore"):  # counts are shown as rates, if they were exposed
                self.y = self.y / observed.exposure
            y_var = model._by_row(observed.y_var)
            self.y_var = y_var if y_var.ndim == 1 else self.of_target(y_var)
            self.y_name = observed.target_names[target] if observed.target_names else None
            if model.classes is not None:
                self.y_name = f"P({model.classes[target]})"

        self._names = self.schema.names
        #: Where the picture shows only some columns: a whole query, and those columns.
        self._slice: tuple[Array, list[int]] | None = None
        if most is not None:
            self._keep_rows(~np.isnan(self.X).any(axis=1))
            self._drop_constant_columns(most)
            if self.d > most:
                raise ValueError(
                    f"this plot takes points with at most {most} column(s), not {self.d}. Pass a Q"
                    " in which the other columns are constant, or use plot.check"
                )
            if self.Q is not None:
                self.Q = self.Q[(self.Q != _inputs.GAP).all(axis=1)]
            if not len(self.X if self.Q is None else self.Q):
                raise ValueError("every point has a gap, so there is none to plot")
        # A trend or a mean function tells a longitude from the same one plus 360.
        is_periodic = model._model.has_constant_mean and wraps_around(self.kernel)
        if self.sphere and self.d == 2 and len(self.X) and is_periodic:
            self._unwrap(self.sphere.columns(2)[0])

    def _keep_rows(self, rows: Any) -> None:
        """Show only the rows of the data that this mask selects."""
        observed = rows[: len(self.y)]
        self.X, self.y, self.y_var = self.X[rows], self.y[observed], self.y_var[observed]

    def _drop_constant_columns(self, most: int) -> None:
        """Drop the columns in which the queries are constant, and the data that differ there.

        Columns of numbers are dropped only if more than `most` columns would be left otherwise.
        """
        if (Q := self.Q) is None:
            return
        constant = np.flatnonzero((Q[0] == Q).all(axis=0)).tolist()
        held = [j for j in constant if self.schema.levels_of(j)]
        held = constant if self.d - len(held) > most else held
        if not 0 < len(held) < self.d:
            return
        free = [j for j in range(self.d) if j not in held]
        self._keep_rows((self.X[:, held] == Q[0, held]).all(axis=1))
        self._slice, self.Q, self.X = (Q[0], free), Q[:, free], self.X[:, free]
        self.d, self.kinds, self.sphere = len(free), tuple(self.kinds[j] for j in free), None
        self._names = self._names and tuple(self._names[j] for j in free)

    def _unwrap(self, east: int) -> None:
        """Turn the data's longitudes to the queries' side, or together across the date line."""
        longitudes = self.X[:, east]
        if self.Q is not None:
            middle = (self.Q[:, east].min() + self.Q[:, east].max()) / 2
        else:
            around = np.sort(longitudes % 360)
            gaps = np.diff(around, append=around[0] + 360)
            if 360 - gaps.max() >= _WORTH_UNWRAPPING * np.ptp(longitudes):
                return
            middle = (around[gaps.argmax()] + gaps.max() / 2 + 180) % 360
        longitudes -= 360 * np.round((longitudes - middle) / 360)

    @classmethod
    def of_data(cls, model: Process, Q: ArrayLike | None, target: int, picture: str) -> Scene:
        """The scene for a picture that needs a posterior with data."""
        if not isinstance(model, Posterior) or model._schema is None:
            raise TypeError(f"{picture} needs a posterior that has data: call condition or fit")
        return cls(model, Q, target, None)

    def of_target(self, values: Array, ndim: int = 1) -> Array:
        """The target's values, which have `ndim` axes."""
        by_target = values if values.ndim > ndim else values[..., None]
        t = by_target.shape[-1]
        return by_target[..., _inputs.integer(self._target, "target", -t, t - 1)]

    def query(self, points: Array) -> Any:
        """Points as the model's methods take them, though its columns be dates."""
        if self._slice is not None:
            whole = np.tile(self._slice[0], (len(points), 1))
            whole[:, self._slice[1]] = points
            points = whole
        return _inputs.CheckedPoints(np.ascontiguousarray(points), self.schema)

    # Where to ask

    def points(self, most: int, side: int) -> Array:
        """The user's queries, or a grid around the data: at most `most` on a line, else side²."""
        if self.Q is not None:
            return self.Q
        if self.schema.levels:
            raise ValueError("Q is needed for a model with categories, which lie on no grid")
        low, high = self.X.min(axis=0), self.X.max(axis=0)
        margin = np.where(high > low, high - low, np.where(low == 0, 10, np.abs(low))) / 10
        low, high = low - margin, high + margin
        if self.d == 1:
            return self._line(low[0], high[0], most)[:, None]
        if self.sphere:
            east, north = self.sphere.columns(2)
            low[north], high[north] = max(low[north], -90), min(high[north], 90)
            spare = max(high[east] - low[east] - 360, 0)
            spare = min(spare / 2, margin[east])
            low[east], high[east] = low[east] + spare, high[east] - spare
        ratio = math.sqrt((high - low)[0] / (high - low)[1]) if self._is_to_scale(high - low) else 1
        lines = map(np.linspace, low, high, [round(side * ratio), round(side / ratio)])
        return np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 2)

    def _line(self, low: float, high: float, most: int) -> Array:
        """Enough points for the kernel's shortest length scale. Fewer would show aliases."""
        kernel, maps = unfolded(self.kernel, 1)
        ends = embedded(np.array([[low], [high]]), maps)
        extents = np.ptp(ends, axis=0)
        known = [k for k in kernel.leaves() if not (k.python_calls or k.has_outputs)]
        lengths = [float(leaf.inverse_lengths(ends[:1], extents) @ extents) for leaf in known]
        wanted = max(_POINTS_A_LENGTH_SCALE * max(lengths, default=0), _FEWEST_ON_A_LINE)
        if wanted <= most:
            return np.linspace(low, high, math.ceil(wanted))
        # The curve then has its features at the data, and is flat between them.
        observed = self.X[:, 0] if 2 * len(self.X) <= most else self.X[:0, 0]
        return np.union1d(np.linspace(low, high, most - len(observed)), observed)

    # How to show it

    def shown(self, values: Any, j: int = 0) -> Any:
        """Coordinates of a column as matplotlib takes them: dates as dates."""
        if self.kinds[j] != "date":
            return values
        return np.rint(values * _MICROSECONDS_A_DAY).astype("datetime64[us]")

    def label(self, ax: Any) -> None:
        """Name the axes of the first two columns, and space their ticks."""
        names = self._names or (["x"] if self.d == 1 else ["column 0", "column 1"])
        if self.sphere and not self.schema.names:
            names = [("longitude", "latitude")[j] for j in self.sphere.columns(2)]
        columns = self._slice[1] if self._slice else range(self.d)
        for axis, name, kind, j in zip(
            (ax.xaxis, ax.yaxis), names, self.kinds, columns, strict=False
        ):
            if kind == "text":
                levels = self.schema.levels_of(j)
                step = math.ceil(len(levels) / _MOST_NAMED_LEVELS)
                axis.set_ticks(range(0, len(levels), step), levels[::step], **PLAIN)
            elif kind == "date":
                dates = require("matplotlib.dates", "plot")
                axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=8))
                axis.set_major_formatter(dates.ConciseDateFormatter(locator))
            elif axis is ax.xaxis and ax.get_xscale() == "linear":
                from ._ticks import SpacedLocator

                axis.set_major_locator(SpacedLocator())
            text = "date" if kind == "date" and not self.schema.names else name
            axis.set_label_text(text + " (days)" * (kind == "duration"), **PLAIN)

    def aspect(self, points: Array) -> float | str:
        """The aspect at which a map of these points shows a circle on the ground as a circle."""
        if not self._is_to_scale(np.ptp(points, axis=0)):
            return "auto"
        if not self.sphere:
            return 1.0
        north = self.sphere.columns(2)[1]
        middle = (points[:, north].min() + points[:, north].max()) / 2
        shrinking = max(math.cos(math.radians(middle)), 1 / _MOST_ELONGATED)
        return 1 / shrinking if north == 1 else shrinking

    def _is_to_scale(self, extents: Array) -> bool:
        alike = self.kinds[0] == self.kinds[1]
        return alike and bool(0 < extents.max() <= _MOST_ELONGATED * extents.min())
