"""Moment rows as the covariances see them: built a block at a time, and never stored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from trex._typing import Array, Column, Index, Mask
from trex.inference.options import Groups
from trex.rows import Rows


class Hat(NamedTuple):
    """How a regression's fit follows a block of its rows.

    Attributes
    ----------
    z
        The regressors, shape (k, rows), with Z′WZ = n·I. The first k moments are in their terms.
    own, leverage
        The hat matrix's diagonal, without and with the share of any absorbed effects.
    """

    z: Array
    weights: Array | None
    n: int
    own: Array
    leverage: Array

    def root(self, rows: Any = slice(None)) -> Array:
        """The hat matrix is root′·root."""
        return self.z[:, rows] * np.sqrt(
            (1 if self.weights is None else self.weights[rows]) / self.n
        )


class Moments(NamedTuple):
    """A block's moment rows, as pairs of features (q, rows) and the values that multiply them, and
    its share of any other sums."""

    parts: Sequence[tuple[Array, Array | float]]
    sums: Any = 0
    hat: Hat | None = None

    def rows(self, power: float = 0) -> Array:
        """The rows over (1 − leverage) to a power, which restores what the fit has hidden."""
        factor: Any = 1.0
        if self.hat is not None and power:
            factor = (
                1 - np.where(is_fitted_exactly(self.hat.leverage), 0, self.hat.leverage)
            ) ** -power
        if self.hat is None and len(self.parts) == 1 and np.array_equal(self.parts[0][1], 1):
            return self.parts[0][0]
        ends = np.cumsum([len(features) for features, _ in self.parts])
        rows = np.empty((ends[-1], self.parts[0][0].shape[1]))
        for (features, values), end in zip(self.parts, ends, strict=True):
            np.multiply(features, values * factor, out=rows[end - len(features) : end])
        return rows


@dataclass(frozen=True)
class MomentRows:
    """`build` maps a block of each of `columns` to its `Moments`.

    Attributes
    ----------
    nobs, n_params
        The rows that carry weight, and the parameters that were fitted to them.
    contrasts, build_hat
        For a regression: the (p, k) map from `Hat`'s coordinates to the coefficients, and a
        function like `build` that gives the `Hat` alone.
    effects
        The absorbed effects, which `n_params` does not count.
    gaps
        The number of missing periods before each row.
    weighted
        Whether the rows have weights.
    """

    rows: Rows
    build: Callable[..., Moments]
    columns: tuple[Column, ...]
    nobs: int
    n_params: int
    contrasts: Array | None = None
    build_hat: Callable[..., Hat] | None = None
    effects: tuple[Groups, ...] = ()
    gaps: Index | None = None
    weighted: bool = False

    @property
    def df(self) -> int:
        return self.nobs - self.n_params - count_levels(self.effects)


def count_levels(effects: tuple[Groups, ...]) -> int:
    """The effects' parameters, of which each one after the first repeats the constant."""
    return sum(effect.count - 1 for effect in effects) + bool(effects)


def is_fitted_exactly(leverage: Array) -> Mask:
    return leverage > 1 - 1e-7


def by_group(values: Array, codes: Index, count: int) -> Array:
    """The sums of the columns of `values` (q, n) in each group, shape (q, count)."""
    return np.array([np.bincount(codes, row, count) for row in values])
