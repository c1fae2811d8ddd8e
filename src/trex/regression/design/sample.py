"""The rows that stand in for a large design, where a fit needs only a start or a derivative.

An even sample holds few of the rows of a rare dummy, or none. So each coefficient that rests on
few sampled rows draws more of its own, and every row counts for the inverse of its chance.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from trex._typing import Array, Column, Index
from trex.regression.design.basis import Affine
from trex.rows import Rows
from trex.rows.distribution import SAMPLE_ROWS, sample_index

# A coefficient that rests on fewer of the sampled rows than this is scarce.
_FEW = 100
# Each scarce coefficient draws about so many rows of its own.
_EXTRA = 600
# 2³² over the golden ratio. Its multiples wrap round evenly, and share no period with the data.
_GOLDEN = np.uint32(2_654_435_769)


class Sample(NamedTuple):
    """Some rows' increasing positions, their regressors, and how many rows each stands for."""

    positions: Index
    x: Array
    counts: Array

    @property
    def least_weight(self) -> float:
        """The rarest rows count for so little in a Newton decrement, and so must its tolerance."""
        return float(self.counts.min() / self.counts.mean())


@dataclass(frozen=True, eq=False)
class Sampler:
    """Draws a design's `Sample` when it is first wanted, and keeps it for the design's copies.

    `to_beta` maps the coordinates of `affine` to the coefficients, with any `intercept` first.
    """

    rows: Rows
    x: Column
    weights: Column
    affine: Affine
    to_beta: Array
    intercept: bool

    @property
    def size(self) -> int:
        """A Newton step from m rows' fit misses by about √(nk)/m standard errors."""
        rank = self.to_beta.shape[1]
        return max(SAMPLE_ROWS, 10 * rank, int(2.5 * (self.rows.n * rank) ** 0.5))

    @cached_property
    def sample(self) -> Sample:
        index = sample_index(self.rows.n, self.size)
        x, even = self.rows.take(self.x, index), len(index) / self.rows.n
        scarce = self._scarce(x, self._weights_at(index))
        if scarce is None:
            return Sample(index, x, np.full(len(index), 1 / even))
        columns = self.x, self.weights, self.rows.positions()
        positions, rows = self.rows.sum(partial(_draw, scarce), *columns)
        drawn = np.concatenate([index, *positions])
        first = np.unique(drawn, return_index=True)[1]
        index, x = drawn[first], np.concatenate([x, *rows])[first]
        missed = (1 - even) * (1 - _chance(scarce, x, self._weights_at(index)))
        return Sample(index, x, 1 / (1 - missed))

    def _scarce(self, x: Array, weights: Array | None) -> Affine | None:
        """Maps a row to the roots of its chances, one for each coefficient that needs more rows."""
        contrasts = unit_contrasts(self.to_beta, self.intercept).T
        shares = _shares(self.affine.transformed(x, contrasts)[1], x, weights)
        total, squares = shares.sum(axis=1), np.einsum("ij,ij->i", shares, shares)
        # A sample that misses a rare dummy lacks most of that coefficient's variance.
        scarce = (total < 0.5 * len(x)) | (total**2 < _FEW * squares)
        if not scarce.any():
            return None
        extra = min(_EXTRA, len(x) / scarce.sum())
        return self.affine.transformed(x, contrasts[:, scarce] * (extra / self.rows.n) ** 0.5)[1]

    def _weights_at(self, index: Index) -> Array | None:
        return None if self.weights is None else self.rows.take(self.weights, index)


def unit_contrasts(to_beta: Array, intercept: bool) -> Array:
    """Each coefficient's direction among the orthonormal coordinates."""
    contrasts = to_beta / np.linalg.norm(to_beta, axis=1, keepdims=True)
    if intercept:
        # The intercept depends on the origin of x, and the fit at the mean of x does not.
        contrasts[0] = np.eye(1, to_beta.shape[1])
    return contrasts


def _shares(along: Affine, x: Array, weights: Array | None) -> Array:
    shares = along.columns(x)
    np.square(shares, out=shares)
    return shares if weights is None else shares * weights


def _chance(scarce: Affine, x: Array, weights: Array | None) -> Array:
    return np.minimum(_shares(scarce, x, weights).sum(axis=0), 1)


def _draw(scarce: Affine, x: Array, weights: Array | None, position: Index) -> tuple[list, list]:
    chance = _chance(scarce, x, weights)
    drawn = np.flatnonzero(position.astype(np.uint32) * _GOLDEN < chance * 2.0**32)
    return [position[drawn]], [x[drawn]]
