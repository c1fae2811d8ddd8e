"""A sharp score that gives way to a smooth one at rows on which a coefficient rests."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from trex._typing import Array
from trex.scores.piecewise import PiecewiseLinear
from trex.scores.protocol import Score


@dataclass(frozen=True, eq=False)
class Blend:
    """(1 − λ)·sharp + λ·smooth, where λ rises from 0 to 1 as a row's reliance doubles from `onset`.

    Until `on_rows` gives it the rows' shares λ, it is the sharp score.
    """

    sharp: PiecewiseLinear
    smooth: PiecewiseLinear
    onset: float
    shares: Array | None = None

    def __call__(self, r: ArrayLike) -> Array:
        return self._mix(PiecewiseLinear.__call__, r)

    def derivative(self, r: ArrayLike) -> Array:
        return self._mix(PiecewiseLinear.derivative, r)

    def loss(self, r: ArrayLike) -> Array:
        return self._mix(PiecewiseLinear.loss, r)

    def _mix(self, method: Callable[[PiecewiseLinear, ArrayLike], Array], r: ArrayLike) -> Array:
        values = method(self.sharp, r)
        if self.shares is not None:
            rows = np.flatnonzero(self.shares > 0)
            smooth = method(self.smooth, np.asarray(r)[rows])
            values[rows] += self.shares[rows] * (smooth - values[rows])
        return values


def on_rows(score: Score, reliance: Array | None) -> Score:
    """The score that applies to rows with this `reliance`, or to an ordinary row for None."""
    if not isinstance(score, Blend):
        return score
    if reliance is None or reliance.max(initial=0) <= score.onset:
        return score.sharp
    return replace(score, shares=(reliance / score.onset - 1).clip(0, 1))
