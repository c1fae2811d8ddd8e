"""The summed loss Σ wᵢ ℓ(yᵢ − zᵢ′θ) as Newton's objective, each evaluation one pass."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from trex._linalg import weighted_gram
from trex._typing import Array, Column
from trex.newton import Minimum, Slope, minimise
from trex.regression.design import Block, Design
from trex.regression.losses.joint import joint_minimum
from trex.regression.solution import Solution
from trex.rows.distribution import Distribution
from trex.scores import Score
from trex.scores.blend import on_rows

# Multiplications in a Hessian that takes about as long as the Python around it.
_SMALL_HESSIAN = 500_000


def advance(fit: Solution, score: Score, max_iter: int, tol: float, lift: float = 0.0) -> Solution:
    """The fit at the minimum of the loss of `score`, which lies about `lift` higher."""
    if fit.design.effects:
        fit = replace(fit, distribution=fit.distribution.shifted(-lift))
        return joint_minimum(fit, score, typical_slope(score, fit.distribution), max_iter, tol)
    if lift:
        rows = fit.design.sample() if fit.design.is_ample else fit.design
        mean = rows.sum(_total) / rows.rows.n
        theta = fit.theta + lift * mean / (mean @ mean)
        fit = replace(fit, theta=theta, resid=None, distribution=fit.distribution.shifted(-lift))
    found = minimum_from(fit.design, fit, score, max_iter, tol)
    reached = Solution.at(fit.design, found.theta, score)
    return replace(
        reached, converged=found.converged, n_iter=found.n_iter, hessian_guess=found.hessian_guess
    )


def minimum_from(design: Design, fit: Solution, score: Score, max_iter: int, tol: float) -> Minimum:
    """Newton's method from `fit`, whose residuals give the first guess of the curvature."""
    curvature = design.rows.n * typical_slope(score, fit.distribution)
    objective = SummedLoss(design, score, fit.theta, fit.resid, curvature)
    return minimise(objective, fit.theta, max_iter, tol, fit.hessian_guess)


def typical_slope(score: Score, residuals: Distribution) -> float:
    """The mean of −ψ′, or a positive stand-in where that vanishes."""
    mean_slope = -residuals.mean(score.derivative(residuals.values))
    # No residual may happen to lie where a sharp score bends, but its secant still shows the bend.
    span = residuals.quantile([0.05, 0.95])
    (low, high), (first, last) = span.tolist(), np.asarray(score(span)).tolist()
    secant = (first - last) / (high - low) if high > low else 0.0
    if mean_slope > secant / 100:
        return mean_slope
    ends = residuals.values[[0, -1]]
    return secant or np.abs(score(ends)).max() / np.abs(ends).max() or 1.0


@dataclass(frozen=True, eq=False)
class SummedLoss:
    """Its gradient is +Z′Wψ, and its Hessian Z′W diag(−ψ′) Z. `resid` belongs to `start`."""

    design: Design
    score: Any
    start: Array
    resid: Column
    curvature: float

    @property
    def resolution(self) -> float:
        return self.design.rounding(self.start)

    @property
    def is_small(self) -> bool:
        return self.design.rows.n * self.design.rank**2 < _SMALL_HESSIAN

    def slope(self, theta: Array) -> Slope:
        known = self.resid if theta is self.start else None
        return Slope(theta, *self.design.sum(partial(_gradient, self.score, theta), known))

    def hessian(self, theta: Array) -> Array:
        return self.design.sum(partial(_hessian, self.score, theta))


def _gradient(score: Score, theta: Array, block: Block, resid: Array | None) -> tuple[Array, float]:
    """Z′Wψ and Σ (wψ)². The residuals at θ are computed unless they are given."""
    resid = block.residuals(theta) if resid is None else resid
    psi = block.weighted(on_rows(score, block.reliance)(resid))
    return block.cross(psi), np.dot(psi, psi)


def _hessian(score: Score, theta: Array, block: Block) -> Array:
    curvature = -on_rows(score, block.reliance).derivative(block.residuals(theta))
    return weighted_gram(block.columns(), block.weighted(curvature))


def _total(block: Block) -> Array:
    return block.cross(block.weighted(np.ones(len(block.y))))
