"""What the training points say about lengths and periods, in O(n log n) for each column."""

from __future__ import annotations

import math

import numpy as np

from .._parameters import LARGEST, SMALLEST
from .._types import EPS, Array

_PEAKS = 3
_MOST_CELLS = 2**20


class Columns:
    """Logarithms of lengths along each column, which mean nothing where it does not `vary`."""

    def __init__(self, X: Array) -> None:
        self.X = X
        ordered = np.sort(X, axis=0)
        if (wide := ordered[-1] - ordered[0] > LARGEST).any():
            raise ValueError(
                f"column {wide.argmax()} of X spans more than {LARGEST}, the largest length scale."
                " Rescale X"
            )
        size = np.maximum(-ordered[0], ordered[-1])
        size[size == 0] = 1
        gaps = np.diff(ordered, axis=0) / size
        distinct = gaps > 4 * EPS
        counts = distinct.sum(axis=0)
        self.vary = counts > 0
        #: Of the largest magnitude.
        self.size: Array = np.log(size)
        #: Of the distance from the least value to the greatest.
        self.span = self._log(gaps.sum(axis=0))
        #: Of the standard deviation.
        self.deviation = self._log(((X - ordered[0]) / size).std(axis=0))
        gaps = np.sort(np.vstack([np.where(distinct, gaps, 2.0), np.ones_like(size)]), axis=0)
        #: Of the least gap between distinct values.
        self.least_gap = self._log(gaps[0])
        #: Of the span that the values would have if every gap were the median one.
        self.packed_span = self._log(gaps[counts // 2, np.arange(len(size))] * counts)

    def _log(self, relative: Array) -> Array:
        return np.log(np.where(self.vary, relative, 1)) + self.size

    def squared_norm(self, columns: list[int], centred: bool) -> float:
        """The logarithm of the points' mean squared length, from their mean or from the origin."""
        if centred and self.vary[columns].any():
            return float(np.logaddexp.reduce(2 * self.deviation[columns][self.vary[columns]]))
        size = self.size[columns].max()
        mean = np.square(self.X[:, columns] / math.exp(size)).sum() / len(self.X)
        return float(math.log(mean or 1) + 2 * size)

    def periods(self, column: int, y: Array) -> list[float]:
        """The logarithms of the periods at which y stands out most from its periodogram."""
        x = self.X[:, column]
        x = (x - x.min()) / math.exp(self.span[column])
        typical = len(x) * math.exp(self.span[column] - self.packed_span[column])
        fastest = min(typical, math.exp(self.span[column] - self.least_gap[column])) / 2
        cells = 2 ** math.ceil(math.log2(min(8 * fastest + 8, _MOST_CELLS)))
        centred = x - x.mean()
        y = y - y.mean() - centred * ((centred * y).sum() / np.square(centred).sum())
        binned = np.bincount(np.rint(x * cells).astype(np.intp), y)
        power = np.abs(np.fft.rfft(binned, 8 * cells))[: int(8 * fastest) + 2] ** 2
        inner = power[1:-1]
        peaks = 1 + np.flatnonzero((inner > power[:-2]) & (inner >= power[2:]))
        # The highest peaks of a drifting series are its slowest, so also compare with neighbours.
        octaves = np.split(power, 2 ** np.arange(6, math.ceil(math.log2(len(power))) - 1))
        middles = np.cumsum([len(each) for each in octaves]) * 0.75
        levels = np.log([np.median(each) + SMALLEST for each in octaves])
        background = np.exp(np.interp(np.log(peaks), np.log(middles), levels))
        strongest = peaks[np.argsort(-power[peaks], kind="stable")]
        sharpest = peaks[np.argsort(-power[peaks] / background, kind="stable")]
        chosen: list[int] = []
        for peak in np.stack([strongest, sharpest], axis=1).ravel()[: 8 * _PEAKS].tolist():
            if all(abs(peak - other) > 16 for other in chosen):
                chosen.append(peak)
        return [self.span[column] + math.log(8 / peak) for peak in chosen[:_PEAKS]]
