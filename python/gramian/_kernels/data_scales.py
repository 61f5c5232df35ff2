"""What the training points say about lengths and periods, in O(n log n) for each column."""

from __future__ import annotations

import math
from itertools import chain, zip_longest

import numpy as np

from .._inputs import GAP
from .._parameters import LARGEST, SMALLEST
from .._types import EPS, Array

# Found by benchmarks/tuning/search.py.
_PEAKS = 3
_TREND_DEGREE = 6

_PADDING = 8  # frequencies of the periodogram for each that the data resolve
_APART = 2 * _PADDING  # a peak nearer than this to a higher one is its side lobe
_MOST_CELLS = 2**20
_MOST_CELLS_A_SIDE = 256
_FENCE = 20.0  # how far a value may lie from the middle 80% of its column, in their width


class DataScales:
    """Logarithms of lengths along each column, which mean nothing where it does not `vary`.

    A few outliers must not set the scale of the others, so they are clipped to fences, as Tukey's.
    """

    def __init__(self, X: Array) -> None:
        self.X = X
        n, d = X.shape
        ordered = np.sort(X, axis=0)
        # A missing value's code is nearly zero, and its distance from zero must not set a scale.
        ordered[ordered == GAP] = 0
        span = ordered[-1] - ordered[0]
        if span.max() > LARGEST:
            raise ValueError(
                f"column {(span > LARGEST).argmax()} of X spans more than {LARGEST}, the largest"
                " length scale. Rescale X"
            )
        tail = math.ceil((n - 1) / 10) if n > 4 else 0
        low, high = ordered[tail], ordered[-1 - tail]
        reach = _FENCE * (high - low)
        reach[high - low <= 4 * EPS * np.maximum(-low, high)] = math.inf
        self._fences = low - reach, high + reach
        ordered = np.minimum(np.maximum(ordered, self._fences[0]), self._fences[1])

        size = np.maximum(-ordered[0], ordered[-1])
        size[size == 0] = 1
        gaps = np.full((n, d), 2.0)
        gaps[1:] = (ordered[1:] - ordered[:-1]) / size
        distinct = gaps > 4 * EPS
        gaps[~distinct] = 2
        gaps.sort(axis=0)
        counts = distinct.sum(axis=0) - 1
        self.vary = counts > 0
        unit = (ordered - ordered[0]) / size
        deviation = np.sqrt(np.square(unit - unit.sum(axis=0) / n).sum(axis=0) / n)
        packed = gaps[counts // 2, np.arange(d)] * counts
        logs = np.log(np.where(self.vary, [deviation, gaps[0], packed], 1)) + np.log(size)
        #: The logarithm of the standard deviation.
        self.deviation: Array = logs[0]
        #: The logarithm of the least gap between distinct values.
        self.least_gap: Array = logs[1]
        #: The logarithm of the span that the values would have if every gap were the median one.
        self.packed_span: Array = logs[2]
        #: The logarithm of the distance from the least value to the greatest, outliers too.
        self.span: Array = np.log(span, out=np.full(d, -math.inf), where=span > 0)

    def squared_norm(self, columns: list[int], centred: bool) -> float:
        """The logarithm of the points' mean squared length, from their mean or from the origin."""
        if centred and self.vary[columns].any():
            return float(np.logaddexp.reduce(2 * self.deviation[columns][self.vary[columns]]))
        size = np.abs(self.X[:, columns]).max() or 1.0
        mean = np.square(self.X[:, columns] / size).sum() / len(self.X)
        return math.log(mean or 1) + 2 * math.log(size)

    def serial_correlation(self, y: Array) -> Array:
        """(d,): the correlation of y between neighbours along each column, as a z-score."""
        ordered = y[np.argsort(self.X, axis=0, kind="stable")]
        products = (ordered[1:] * ordered[:-1]).sum(axis=0)
        return np.asarray(products * math.sqrt(len(y)) / (np.square(y).sum() or 1.0))

    def periods(self, column: int, y: Array) -> list[float]:
        """The logarithms of the periods at which y stands out most from its periodogram."""
        x = self.X[:, column]
        inside = (x >= self._fences[0][column]) & (x <= self._fences[1][column])
        x, y = x[inside] - x[inside].min(), y[inside]
        x, span = x / x.max(), math.log(x.max())
        typical = len(x) * math.exp(span - self.packed_span[column])
        fastest = min(typical, math.exp(span - self.least_gap[column])) / 2
        cells = 2 ** math.ceil(math.log2(min(8 * fastest + 8, _MOST_CELLS)))
        places = np.rint(x * cells).astype(np.intp)
        basis = np.vander(2 * x - 1, _TREND_DEGREE + 1, increasing=True)

        def periodogram(trend: Array) -> Array:
            binned = np.bincount(places, y - trend @ np.linalg.lstsq(trend, y, rcond=None)[0])
            return np.abs(np.fft.rfft(binned, _PADDING * cells)[: int(_PADDING * fastest) + 2]) ** 2

        # A curved trend leaks into all frequencies, but to remove one also removes the slowest.
        plain, detrended = periodogram(basis[:, :2]), periodogram(basis)
        rankings = _peaks(detrended, True), _peaks(plain, False), _peaks(detrended, False)
        chosen: list[int] = []
        for peak in chain.from_iterable(zip_longest(*rankings)):
            if peak and all(abs(peak - other) > _APART for other in chosen):
                chosen.append(peak)
        return [span + math.log(_PADDING / peak) for peak in chosen[:_PEAKS]]

    def wave_angle(self, columns: list[int], y: Array) -> float:
        """The direction, in degrees, of the strongest plane wave in y over two columns."""
        P = np.clip(self.X, *self._fences)[:, columns]
        P = P - P.min(axis=0)
        spans = P.max(axis=0)
        P, shape = P / spans, np.sqrt(spans / spans[::-1])
        plane = np.column_stack([np.ones(len(P)), P])
        y = y - plane @ np.linalg.lstsq(plane, y, rcond=None)[0]
        # The periodogram of four cells to the points' spacing, padded to four bins a cycle.
        cells = np.clip(4 * math.sqrt(len(P)) * shape, 8, _MOST_CELLS_A_SIDE).astype(int)
        binned = np.histogramdd(P, cells.tolist(), weights=y)[0]
        power = np.abs(np.fft.rfft2(binned, 4 * cells, axes=(0, 1)))
        across = np.fft.fftfreq(4 * cells[0], 1 / cells[0])[:, None]
        up = np.fft.rfftfreq(4 * cells[1], 1 / cells[1])
        resolved = (np.abs(across) <= cells[0] / 8) & (up <= cells[1] / 8)
        power *= resolved & (np.hypot(across, up) > 1)
        i, j = np.unravel_index(power.argmax(), power.shape)
        return math.degrees(math.atan2(up[j] / spans[1], across[i, 0] / spans[0]))


def _peaks(power: Array, relative: bool) -> list[int]:
    """The highest local maxima. If `relative`, each is measured against its octave's median."""
    inner = power[1:-1]
    peaks = 1 + np.flatnonzero((inner > power[:-2]) & (inner >= power[2:]))
    heights = power[peaks]
    if relative:
        octaves = np.split(power, 2 ** np.arange(6, math.ceil(math.log2(len(power))) - 1))
        middles = np.cumsum([len(octave) for octave in octaves]) * 0.75
        levels = np.log([np.median(octave) + SMALLEST for octave in octaves])
        heights = heights / np.exp(np.interp(np.log(peaks), np.log(middles), levels))
    return list(peaks[np.argsort(-heights, kind="stable")[: 4 * _PEAKS]].tolist())
