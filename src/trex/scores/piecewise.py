"""The piecewise-linear score, in which every learned loss is held."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from trex._typing import Array, Index


class PiecewiseLinear:
    """A decreasing score that is linear between knots and constant beyond them.

    With evenly spaced knots, as learned scores have, a residual is looked up in constant time.

    Parameters
    ----------
    knots
        At least two increasing residuals, shape (m,).
    values
        ψ at the knots, non-increasing, shape (m,).

    Examples
    --------
    >>> psi = PiecewiseLinear([-1, 1], [1, -1])
    >>> psi([-3, 0.5]), psi.derivative([-3, 0.5]), psi.loss([-3, 0.5])
    (array([ 1. , -0.5]), array([ 0., -1.]), array([2.5  , 0.125]))
    """

    def __init__(self, knots: ArrayLike, values: ArrayLike) -> None:
        self.knots: Array = np.array(knots, dtype=float)
        self.values: Array = np.array(values, dtype=float)
        if self.knots.ndim != 1 or self.knots.size < 2 or self.values.shape != self.knots.shape:
            raise ValueError(
                f"knots and values have shapes {self.knots.shape} and {self.values.shape}; "
                "give two vectors of one length, at least 2."
            )
        self.knots.flags.writeable = self.values.flags.writeable = False
        gaps, drops = self.knots[1:] - self.knots[:-1], self.values[1:] - self.values[:-1]
        narrowest, widest = gaps.min(), gaps.max()
        if not 0 < narrowest <= widest < np.inf:
            raise ValueError(f"knots must be finite and increasing; got {self.knots}.")
        if not -np.inf < drops.min() <= drops.max() <= 0:
            raise ValueError(f"values must be finite and never rise; got {self.values}.")
        self._even = widest - narrowest < 1e-9 * widest
        # Piece 0 lies left of the knots and piece m right of them; both are flat.
        self._slopes = np.concatenate([[0.0], drops / gaps, [0.0]])
        self._starts = np.concatenate([self.knots[:1], self.knots])
        self._offsets = np.concatenate([self.values[:1], self.values]) - self._slopes * self._starts

    def __repr__(self) -> str:
        first, last = self.knots[[0, -1]]
        return f"PiecewiseLinear({self.knots.size} knots from {first:.3g} to {last:.3g})"

    def __call__(self, r: ArrayLike) -> Array:
        r = np.asarray(r, dtype=float).clip(self.knots[0], self.knots[-1])
        piece = self._piece(r)
        values = self._slopes.take(piece, mode="clip")
        values *= r
        values += self._offsets.take(piece, mode="clip")
        return values

    def derivative(self, r: ArrayLike) -> Array:
        return self._slopes.take(self._piece(np.asarray(r, dtype=float)), mode="clip")

    def loss(self, r: ArrayLike) -> Array:
        return self._integral(np.zeros(())) - self._integral(np.asarray(r, dtype=float))

    def shifted(self, by: float) -> "PiecewiseLinear":
        """The score r ↦ ψ(r − by)."""
        return PiecewiseLinear(self.knots + by, self.values)

    def _piece(self, r: Array) -> Index:
        if not self._even:
            return self.knots.searchsorted(r, side="right")
        first, last = self.knots.item(0), self.knots.item(-1)
        step = (last - first) / (self.knots.size - 1)
        position = r - (first - step)
        position *= 1 / step
        # fmin, unlike clip, also sends NaN to a valid piece.
        return np.maximum(np.fmin(position, self.knots.size), 0).astype(np.intp)

    @cached_property
    def _areas(self) -> Array:
        trapezia = np.diff(self.knots) * (self.values[1:] + self.values[:-1]) / 2
        return np.concatenate([[0.0, 0.0], trapezia.cumsum()])

    def _integral(self, r: Array) -> Array:
        piece = self._piece(r)
        start = self._starts[piece]
        return self._areas[piece] + (r - start) * (self(start) + self(r)) / 2
