"""A spread so plain that no ridge would shrink it, which a sample and a single pass can find.

The ridge is all that depends on the coordinates. Without it they may be the sample's own.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from trex.regression.design import Design
from trex.regression.design.clipped import clipped_basis, in_basis
from trex.regression.sizes import TOLERANCE, ConstantSpread, Ridge, Survey, minimum, survey
from trex.regression.solution import Spread

# The rows at hand must shrink a plain spread by less than this share.
_PLAIN = 0.05
# All of the rows must shrink it by less than this, so that the sample's own luck hardly matters.
_IDLE_RIDGE = 1e-4


def idle_ridge(first: Spread | None, n: int) -> float:
    """The ridge on n rows if the spread is plain, and otherwise 0.

    The evidence grows with the rows, and the ridge falls with its square.
    """
    if first is None or first.penalty[-1] >= _PLAIN * first.curvature:
        return 0.0
    ridge = first.penalty[-1] * (first.design.rows.n / n) ** 2
    return ridge if ridge < _IDLE_RIDGE * first.curvature else 0.0


def sampled_spread(
    constant: ConstantSpread, counted: Design, folded: ArrayLike = (), ridge: float = 0.0
) -> Spread | None:
    """The fit to a sample of the log sizes, if that or a given `ridge` shows a plain spread."""
    # Under uneven weights a sample is worth too few rows.
    if not (counted.sampler and counted.is_ample) or counted.weights is not None:
        return None
    sample = replace(counted.sample(), nobs=counted.nobs)
    design = in_basis(sample, clipped_basis(sample, folded))
    first = constant.first_step(design)
    ridge = ridge or idle_ridge(first, counted.rows.n)
    if not ridge:
        return None
    start = first.gamma if first else constant.level * np.eye(design.rank)[0]
    penalty = np.append(0, np.full(design.rank - 1, ridge))
    tol = TOLERANCE * counted.sampler.sample.least_weight
    return minimum(constant.spread(design, start, penalty), tol)


def widened(sampled: Spread, counted: Design) -> Spread:
    """The sample's γ and Hessian, as a start on all of the rows."""
    ridge = Ridge.of(sampled)
    guess = ridge.hessian(sampled.gamma) / ridge.curvature
    return replace(sampled, design=in_basis(counted, sampled.design.affine), hessian_guess=guess)


def one_step(start: Spread, sample: Design) -> tuple[Spread, Survey]:
    """Newton's step on all of the rows, and a survey that shows the bends which it leaves.

    The rows are surveyed before the step. The `sample` shows how the step changes their sums.
    """
    n = start.design.rows.n
    sums = survey(start.design, start.gamma)
    gradient = sums.gradient / n + start.penalty * start.gamma
    gamma = start.gamma - np.linalg.solve(start.curvature * start.hessian_guess, gradient)
    before, after = (survey(sample, each).products for each in (start.gamma, gamma))
    products = sums.products + (after - before) * n / sample.rows.n
    # The step solves the constant's equation, which is that the scores add up to zero.
    return replace(start, gamma=gamma), sums._replace(products=products, total=0.0)
