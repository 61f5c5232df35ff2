"""What a trend takes in place of a longitude, so that each place on the globe has one value.

Over a region, that is the longitude itself, counted without a jump. Beyond a quarter turn from the
region's centre it runs back to where it began, and near each pole it tends to the centre's. Data
that no such half of the globe holds get the two Cartesian coordinates of the equator's plane.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._types import Array

#: Degrees. A centre is a multiple of the first, so that a few more points seldom move it.
_CENTRE_STEP, _POLAR_CAP = 10.0, 5.0


class Longitude(NamedTuple):
    """One column of longitudes, with the column of its latitudes."""

    column: int
    latitude: int
    #: The middle of the data's region, or None if they go around the globe.
    centre: float | None

    @classmethod
    def of(cls, X: Array, column: int, latitude: int) -> Longitude:
        """For these training points."""
        given = X[np.abs(X[:, latitude]) < 90, column]
        if not len(given):
            return cls(column, latitude, 0.0)
        # If half a turn holds them all, it is the one on either side of the first point.
        unwrapped = _nearest_turn(given, given[0])
        low, high = unwrapped.min(), unwrapped.max()
        centre = float(_CENTRE_STEP * np.round((low + high) / 2 / _CENTRE_STEP))
        return cls(column, latitude, centre if centre - 90 <= low and high <= centre + 90 else None)

    def coordinates(self, X: Array) -> tuple[Array, Array, Array]:
        """Its one or two coordinates, and their derivatives by longitude and latitude: (n, k)."""
        longitude, latitude = X[:, self.column, None], X[:, self.latitude, None]
        if self.centre is None:
            east, north = np.radians(longitude % 360), np.radians(latitude)
            outward = np.hstack([np.cos(east), np.sin(east)])
            eastward, ring = outward[:, ::-1] * [-1, 1], np.cos(north) * (np.abs(latitude) < 90)
            return ring * outward, np.radians(ring * eastward), np.radians(-np.sin(north) * outward)
        unwrapped = _nearest_turn(longitude, self.centre)
        beyond = unwrapped - unwrapped.clip(self.centre - 90, self.centre + 90)
        folded = unwrapped - 2 * beyond
        into_cap = np.maximum(np.abs(latitude) - (90 - _POLAR_CAP), 0) / _POLAR_CAP
        return (
            folded - into_cap * (folded - self.centre),
            (1 - into_cap) * np.where(beyond == 0, 1, -1),
            (into_cap > 0) * np.sign(latitude) / _POLAR_CAP * (self.centre - folded),
        )


def _nearest_turn(longitudes: Array, near: float) -> Array:
    return longitudes - 360 * np.round((longitudes - near) / 360)


class Seamless(tuple[Longitude, ...]):
    """Puts each longitude's first coordinate in its column, and any second after the columns."""

    __slots__ = ()

    @classmethod
    def of(cls, X: Array, globes: Sequence[Sequence[int]]) -> Seamless:
        """For training points in which these pairs of columns are longitude and latitude."""
        return cls(Longitude.of(X, *pair) for pair in globes)

    def split_columns(self) -> list[int]:
        """The columns that have a second coordinate."""
        return [longitude.column for longitude in self if longitude.centre is None]

    def __call__(self, X: Array) -> Array:
        if not self:
            return X
        mapped, seconds = X.copy(), []
        for longitude in self:
            coordinates = longitude.coordinates(X)[0]
            mapped[:, longitude.column] = coordinates[:, 0]
            seconds.append(coordinates[:, 1:])
        return np.hstack([mapped, *seconds])

    def pull_back(self, by_mapped: Array, X: Array) -> Array:
        """(n, d, p) derivatives by the points, from (n or 1, columns, p) by the mapped ones."""
        if not self:
            return by_mapped
        n, d = X.shape
        by_points = np.broadcast_to(by_mapped[:, :d], (n, d, by_mapped.shape[2])).copy()
        by_points[:, [longitude.column for longitude in self]] = 0
        seconds = iter(range(d, by_mapped.shape[1]))
        for longitude in self:
            columns = [longitude.column, *([next(seconds)] if longitude.centre is None else [])]
            for j, slopes in zip(longitude[:2], longitude.coordinates(X)[1:], strict=True):
                by_points[:, j] += (slopes[..., None] * by_mapped[:, columns]).sum(axis=1)
        return by_points
