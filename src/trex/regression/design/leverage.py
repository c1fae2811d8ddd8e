"""Weights that bound the pull of rows with outlying regressors."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import chdtr, chdtri

from trex._linalg import by_column, inverse_root
from trex._typing import Array, Column
from trex.regression.design.basis import shifted_gram
from trex.rows import Rows
from trex.rows.distribution import JUST_OVER, Distribution, distribution, sample_index

_CORE_SHARE, _FULL_WEIGHT_SHARE = 0.75, 0.975
_STEPS = 4


@dataclass(frozen=True, eq=False)
class _Scatter:
    """The distance d = |(x − centre)·root|."""

    centre: Array
    root: Array

    def squared_distance(self, x: Array) -> Array:
        z = self.root.T @ by_column(np.subtract, x, self.centre).T
        return np.einsum("ij,ij->j", z, z)


def leverage_weights(rows: Rows, x: Column, weights: Column) -> Column:
    """`weights` times min(1, c/d²)², for d the row's robust Mahalanobis distance.

    c is the 97.5% point of d² under Gaussian regressors. The centre and scatter start at the
    medians and IQRs of a sample, and are then refitted to the nearest three quarters of all rows.
    A column with a value that over a third of the rows share, such as a dummy, takes no part:
    a rare category is not an outlier. The weights depend on X alone, so the loss stays convex.
    """
    index = sample_index(rows.n)
    mass = None if weights is None else rows.take(weights, index)
    medians, units = _quartiles(rows.take(x, index).astype(float), mass if np.any(mass) else None)
    if not units.size:
        return weights
    scatter, gram, core = _Scatter(medians, units), 0.0, None
    for _ in range(_STEPS):
        core, before = _nearest(scatter, rows, x, weights), core
        gram = gram + rows.sum(partial(_gram_change, medians), x, core, before, weights)
        scatter = _from_gram(gram, medians, units)
    limit = chdtri(max(scatter.root.shape[1], 1), 1 - _FULL_WEIGHT_SHARE)
    return rows.map(partial(_downweight, scatter, limit), x, weights)


def _quartiles(x: Array, weights: Array | None) -> tuple[Array, Array]:
    """The medians, and the matrix that picks the continuous columns in units of their IQRs."""
    levels = np.arange(13) / 12
    twelfths = np.array([Distribution.of(column, weights).quantile(levels) for column in x.T])
    twelfths = twelfths.reshape(-1, 13).T
    iqr, narrowest_third = twelfths[9] - twelfths[3], (twelfths[4:] - twelfths[:-4]).min(axis=0)
    continuous = (narrowest_third > 0.01 * iqr) & (iqr > 0)
    return twelfths[6], np.eye(len(iqr))[:, continuous] / iqr[continuous]


def _nearest(scatter: _Scatter, rows: Rows, x: Column, weights: Column) -> Column:
    """1 for the rows of the core, and 0 for the others."""
    distance = rows.map(scatter.squared_distance, x)
    cut = float(distribution(rows, distance, weights).quantile(_CORE_SHARE))
    return rows.map(partial(np.greater_equal, cut * JUST_OVER), distance)


def _gram_change(
    centre: Array, x: Array, core: Array, before: Array | None, weights: Array | None
) -> Array:
    """After the first step few rows join or leave the core, so only those are summed."""
    change = core if before is None else np.subtract(core, before, dtype=float)
    joined, left = (
        shifted_gram(centre, x[moved], None if weights is None else weights[moved])
        for moved in (np.flatnonzero(change > 0), np.flatnonzero(change < 0))
    )
    return joined - left


def _from_gram(gram: Array, origin: Array, units: Array) -> _Scatter:
    """The mean and the covariance of the core, from its Gram matrix about `origin`."""
    mean, size = gram[0, 1:] / gram[0, 0], units.shape[1]
    covariance = units.T @ (gram[1:, 1:] / gram[0, 0] - np.outer(mean, mean)) @ units
    # Trimming shrinks a Gaussian's scatter by this factor.
    shrinkage = chdtr(size + 2, chdtri(size, 1 - _CORE_SHARE)) / _CORE_SHARE
    return _Scatter(origin + mean, units @ inverse_root(covariance / shrinkage)[0].T)


def _downweight(scatter: _Scatter, limit: float, x: Array, weights: Array | None) -> Array:
    shrunk = limit / np.maximum(scatter.squared_distance(x), limit)
    return shrunk**2 * (1.0 if weights is None else weights)
