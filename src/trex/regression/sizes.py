"""The residuals' log sizes, the score that a spread solves on them, and the tests of a spread."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from trex import tuning
from trex._linalg import by_column
from trex._typing import Array, Index
from trex.newton import Slope, minimise
from trex.regression.design import Block, Design
from trex.regression.losses.objective import SummedLoss
from trex.regression.solution import Spread
from trex.rows.distribution import distribution

# The mean capped size of a standard Gaussian error. It only fixes the units of σ.
_MEAN_SIZE = 0.79
_MAX_ITER, TOLERANCE = 50, 0.1


class _LogSize:
    """The score of t = log(|r|/σ)."""

    def __call__(self, t: Array) -> Array:
        return _MEAN_SIZE - np.exp(np.minimum(t, math.log(tuning.LARGEST_SIZE)))

    def derivative(self, t: Array, score: Array | None = None) -> Array:
        """The `score` at t saves finding it again."""
        score = self(t) if score is None else score
        return (score - _MEAN_SIZE) * (t < math.log(tuning.LARGEST_SIZE))


SIZE_SCORE = _LogSize()


def log_size(floor: float, resid: Array, scale: Array | None, hat: Array | None) -> Array:
    squares: Any = (resid if scale is None else resid * scale) ** 2
    if hat is not None:
        # A fit hides the share h of a row's variance.
        squares /= np.maximum(1 - hat, 0.01)
    return np.log(squares + floor**2) / 2


@dataclass(frozen=True, eq=False)
class Ridge(SummedLoss):
    """The sizes' summed loss, plus half of the `penalty` on each squared coefficient."""

    penalty: Array

    @classmethod
    def of(cls, spread: Spread) -> "Ridge":
        design, n = spread.design, spread.design.rows.n
        return cls(design, SIZE_SCORE, spread.gamma, None, n * spread.curvature, n * spread.penalty)

    def slope(self, theta: Array) -> Slope:
        point = super().slope(theta)
        return Slope(theta, point.gradient + self.penalty * theta, point.noise)

    def hessian(self, theta: Array) -> Array:
        return super().hessian(theta) + np.diag(self.penalty)


def minimum(start: Spread, tol: float = TOLERANCE) -> Spread:
    found = minimise(Ridge.of(start), start.gamma, _MAX_ITER, tol, start.hessian_guess)
    return replace(start, gamma=found.theta, hessian_guess=found.hessian_guess)


class Survey(NamedTuple):
    """Weighted sums of the sizes' score ψ: with Z, alone, squared, and with the distances
    d = |x − x̄| of each column from its mean. `distances` is the sum of d itself."""

    gradient: Array
    total: float
    noise: float
    products: Array
    distances: Array


def survey(design: Design, gamma: Array | float) -> Survey:
    """One pass over a design whose y is the log sizes, for log σ = Zγ or the constant γ."""
    return Survey(*design.sum(partial(_survey_sums, design.means, gamma), design.x))


def _survey_sums(means: Array, gamma: Array | float, block: Block, x: Array) -> tuple:
    fitted = block.fitted(gamma) if isinstance(gamma, np.ndarray) else gamma
    score = block.weighted(SIZE_SCORE(block.y - fitted))
    distance = by_column(np.subtract, x, means)
    np.abs(distance, out=distance)
    return (
        block.cross(score),
        score.sum(),
        np.dot(score, score),
        np.dot(score, distance),
        np.dot(block.weighted(np.ones(len(x))), distance),
    )


@dataclass(frozen=True)
class ConstantSpread:
    """The hypothesis that log σ is `level` in every row.

    Attributes
    ----------
    curvature
        The mean curvature of the sizes' score there.
    independent
        The share of the sizes that vary freely. Rows that a fit ties together move together.
    floor
        The least size of a residual.
    """

    level: float
    curvature: float
    independent: float
    floor: float

    @classmethod
    def of(cls, design: Design, independent: float, floor: float) -> "ConstantSpread":
        sizes = distribution(design.rows, design.y, design.weights, unit=1.0)
        level = float(sizes.quantile(0.68))
        for _ in range(3):
            score = SIZE_SCORE(t := sizes.values - level)
            curvature = max(-sizes.mean(SIZE_SCORE.derivative(t, score)), 0.1)
            level -= sizes.mean(score) / curvature
        return cls(level, curvature, independent, floor)

    def first_step(self, design: Design, origin: Slope | Survey | None = None) -> Spread | None:
        """One step from the constant, with a ridge that follows the evidence against it."""
        n, slopes, curvature = design.rows.n, design.rank - 1, self.curvature
        start = self.level * np.eye(design.rank)[0]
        origin = origin or SummedLoss(design, SIZE_SCORE, start, None, curvature * n).slope(start)
        pull = origin.gradient[1:]
        statistic = self.independent * pull @ pull / (origin.noise or np.inf)
        chance = slopes + tuning.SPREAD_MARGIN * (2 * slopes) ** 0.5
        if statistic <= chance:
            return None
        # James and Stein's factor, squared so that a plain spread is hardly shrunk at all.
        shrinkage = (chance / statistic) ** 2
        penalty = curvature * shrinkage / (1 - shrinkage) * (np.arange(design.rank) > 0)
        gamma = start - origin.gradient / (curvature + penalty) / n
        if np.linalg.norm(gamma[1:]) < tuning.LEAST_SPREAD:
            return None
        return self.spread(design, gamma, penalty)

    def spread(self, design: Design, gamma: Array, penalty: Array) -> Spread:
        guess = np.diag(1 + penalty / self.curvature)
        return Spread(design, gamma, penalty, self.floor, self.curvature, guess)

    def bends(self, design: Design, sums: Survey, strictness: float = 1.0) -> Index:
        """The columns along which the surveyed score has a U shape, or its mirror image.

        `strictness` multiplies the limit on a bend's square.
        """
        distances = sums.distances / design.rows.n
        variances = design.sds**2 - distances**2
        # A balanced dummy is always at one distance from its mean.
        varies = variances > 1e-4 * design.sds**2 + (1e-12 * design.means) ** 2
        by_chance = chdtri(1, tuning.FALSE_BENDS / len(varies)) * sums.noise / self.independent
        least = (tuning.LEAST_SPREAD * self.curvature * design.rows.n) ** 2
        bend = sums.products - distances * sums.total
        return np.flatnonzero(varies & (bend**2 > strictness * max(by_chance, least) * variances))
