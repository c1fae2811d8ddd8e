"""The distribution of a column, summarised without gathering the column."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from trex._typing import Array, Column, Index
from trex.rows.protocol import Rows

# Up to this many rows are handled whole. Past it, a sample of this size only chooses where to look.
SAMPLE_ROWS = 12_000
# A quantile can be one of the values, which rounding must not then put on either side of it.
JUST_OVER = 1 + 1e-6
_BINS = 2**15
_REACH_IN_IQRS = 24


@dataclass(frozen=True, eq=False)
class Distribution:
    """Increasing values with masses that sum to 1, standing for `size` equally weighted rows."""

    values: Array
    mass: Array
    size: float

    @classmethod
    def of(cls, values: Array, weights: Array | None = None) -> "Distribution":
        if weights is None or (weights == 1).all():
            return _Equal(np.sort(values), _equal_masses(len(values))[0], len(values))
        order = values.argsort(kind="stable")
        order = order[weights[order] > 0]
        mass = weights[order] / weights.sum()
        return cls(values[order], mass, 1 / float(mass @ mass))

    @cached_property
    def _levels(self) -> Array:
        return self.mass.cumsum() - self.mass / 2

    def quantile(self, level: ArrayLike) -> Array:
        """With equal masses, the same as `numpy.quantile`."""
        edge = 0.5 / self.size
        return np.interp(edge + np.multiply(level, 1 - 2 * edge), self._levels, self.values)

    def distance_from(self, centre: float) -> "Distribution":
        distance = np.abs(self.values - centre)
        order = distance.argsort(kind="stable")
        return Distribution(distance[order], self.mass[order], self.size)

    def shifted(self, by: float) -> Self:
        return replace(self, values=self.values + by) if by else self

    def mean(self, at_values: ArrayLike) -> float:
        return float(np.dot(self.mass, at_values))


class _Equal(Distribution):
    """Values of equal mass. A small fit makes a dozen of these, which share what they can."""

    @cached_property
    def _levels(self) -> Array:
        return _equal_masses(len(self.values))[1]

    def distance_from(self, centre: float) -> Distribution:
        return _Equal(np.sort(np.abs(self.values - centre)), self.mass, self.size)


@lru_cache(maxsize=1)
def _equal_masses(n: int) -> Array:
    """The masses of n values, and the mass below the middle of each."""
    shared = np.array([np.full(n, 1 / n), (np.arange(n) + 0.5) / n])
    shared.flags.writeable = False
    return shared


@dataclass(frozen=True, eq=False)
class Histogram(Distribution):
    """A distribution whose values are multiples of `step` apart."""

    step: float

    @classmethod
    def from_counts(cls, counts: Array, start: float, step: float, size: float) -> "Histogram":
        # A filled bin keeps its empty neighbours, so no quantile is interpolated across a gap.
        filled = np.pad(counts > 0, 1)
        kept = np.flatnonzero(filled[:-2] | filled[1:-1] | filled[2:])
        return cls(start + step * kept.astype(float), counts[kept] / counts.sum(), size, step)

    def distance_from(self, centre: float) -> "Histogram":
        # Sorting would interleave the two sides' bins in an order that rounding decides.
        position = np.abs(self.values - centre) / self.step
        counts = bin_linearly(position, self.mass, min(int(position.max()), _BINS) + 3)
        return self.from_counts(counts, 0.0, self.step, self.size)


@lru_cache(maxsize=4)
def sample_index(n: int, size: int = SAMPLE_ROWS) -> Index:
    """One row from each of `size` equal stretches, at golden-ratio offsets that share no period."""
    size = min(n, size)
    edges = np.arange(size + 1) * n // size
    index = edges[:-1] + (np.arange(size) * 0.6180339887498949 % 1 * np.diff(edges)).astype(np.intp)
    index.flags.writeable = False
    return index


def sampled_distribution(rows: Rows, values: Column, weights: Column) -> Distribution:
    """The distribution of at most `SAMPLE_ROWS` of the rows."""
    if rows.n <= SAMPLE_ROWS:
        return Distribution.of(np.asarray(values), None if weights is None else np.asarray(weights))
    index = sample_index(rows.n)
    mass = None if weights is None else rows.take(weights, index)
    return Distribution.of(rows.take(values, index), mass if np.any(mass) else None)


def distribution(
    rows: Rows, values: Column, weights: Column, floor: float = 0.0, unit: float = 0.0
) -> Distribution:
    """The sorted values or, for many rows, a fine histogram of all of them.

    The histogram reaches about 24 times the larger of the IQR and `floor` from the median. What
    lies beyond is counted at its ends. With a `unit`, bins are that times a power of two wide and
    start from zero, so they do not depend on which rows the sample happened to hold.
    """
    sample = sampled_distribution(rows, values, weights)
    if rows.n <= SAMPLE_ROWS:
        return sample
    low, centre, high = sample.quantile([0.25, 0.5, 0.75])
    step = 2 * _REACH_IN_IQRS * max(high - low, floor) / _BINS
    step = max(step, 4 * np.spacing(abs(centre)), 1e-100)
    if unit:
        step = unit * 2.0 ** round(np.log2(step) - np.log2(unit))
        centre = step * round(centre / step)
    start = centre - step * (_BINS // 2)
    counts, squares = rows.sum(partial(_histogram, start, step), values, weights)
    return Histogram.from_counts(counts, start, step, counts.sum() ** 2 / squares)


def _histogram(start: float, step: float, values: Array, weights: Array | None) -> tuple:
    squares = len(values) if weights is None else np.dot(weights, weights)
    position = values - start
    position *= 1 / step
    return bin_linearly(position, weights, _BINS + 1), squares


def bin_linearly(position: Array, weights: Array | None, nodes: int) -> Array:
    """Share each weight between the two nearest of the nodes 0, ..., nodes − 1.

    `position` is overwritten.
    """
    upper = position.clip(0, nodes - 1, out=position)
    node = upper.astype(np.intp)
    upper -= node
    moved = np.bincount(node, upper if weights is None else upper * weights, nodes)
    counts = np.bincount(node, weights, nodes) - moved
    counts[1:] += moved[:-1]
    return counts


def exact_quantile(rows: Rows, values: Column, weights: Column, level: float) -> float:
    """The minimiser of the weighted check loss; the midpoint where a whole interval minimises."""
    low, high, below, total = -np.inf, np.inf, 0.0, None
    if rows.n > SAMPLE_ROWS:
        # Count the rows between sampled values near the level, then gather only a few cells.
        sample = sampled_distribution(rows, values, weights)
        edges = np.unique(sample.quantile(level + np.linspace(-2.5, 2.5, 64) / sample.size**0.5))
        running = rows.sum(partial(_count_cells, edges), values, weights).cumsum()
        total = running[-1]
        first, last = running.searchsorted(level * total * np.array([1 - 1e-9, 1 + 1e-9]))
        low, high = np.concatenate([[-np.inf], edges, [np.inf, np.inf]])[[first, last + 1]]
        below = running[first - 1] if first else 0.0
    found = np.hstack(rows.sum(partial(_gather, low, high), values, weights))
    found = found[:, found[0].argsort(kind="stable")]
    running = below + found[1].cumsum()
    target = level * (total or running[-1])
    pair = running.searchsorted([target * (1 - 1e-12), target * (1 + 1e-12)])
    return float(found[0].take(pair, mode="clip").mean())


def _count_cells(edges: Array, values: Array, weights: Array | None) -> Array:
    """The weight below edges[0], in each [edges[j], edges[j + 1]), and from edges[-1] on."""
    under = values < edges[0]
    inside = np.flatnonzero(~under & (values < edges[-1]))
    cell = edges.searchsorted(values[inside], side="right")
    inner = None if weights is None else weights[inside]
    counts = np.bincount(cell, inner, len(edges) + 1).astype(float)
    counts[0] = np.count_nonzero(under) if weights is None else np.dot(weights, under)
    counts[-1] = (len(values) if weights is None else weights.sum()) - counts.sum()
    return counts


def _gather(low: float, high: float, values: Array, weights: Array | None) -> list[Array]:
    """The distinct values in [low, high) over their weights: a point mass travels as one entry."""
    inside = np.flatnonzero((values >= low) & (values < high))
    if weights is None:
        return [np.array(np.unique(values[inside], return_counts=True), dtype=float)]
    distinct, which = np.unique(values[inside], return_inverse=True)
    return [np.array([distinct, np.bincount(which, weights[inside])])]
