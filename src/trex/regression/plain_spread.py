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

# A spread is plain if the rows at hand shrink it by less than the first share, and all of the
# rows would shrink it by less than the second.
_PLAIN, _IDLE_RIDGE = 0.05, 1e-4


def is_plain(first: Spread, n: int) -> bool:
    """Among n rows. The evidence grows with them, and the ridge falls with its square."""
    shrinkage = first.penalty[-1] / first.curvature
    return bool(shrinkage < min(_PLAIN, _IDLE_RIDGE * (n / first.design.rows.n) ** 2))


def sampled_spread(
    constant: ConstantSpread, counted: Design, folded: ArrayLike = (), known_plain: bool = False
) -> Spread | None:
    """The fit to a sample of the log sizes, if the spread is plain."""
    if not counted.is_ample:
        return None
    sample = replace(counted.sample(), nobs=counted.nobs)
    design = in_basis(sample, clipped_basis(sample, folded))
    first = constant.first_step(design)
    if not (known_plain or (first and is_plain(first, counted.rows.n))):
        return None
    start = first.gamma if first else constant.level * np.eye(design.rank)[0]
    # A trace of a ridge keeps the Hessian positive.
    penalty = np.append(0, np.full(design.rank - 1, _IDLE_RIDGE / 10 * constant.curvature))
    return minimum(constant.spread(design, start, penalty), TOLERANCE * design.lightest_weight)


def widened(sampled: Spread, counted: Design) -> Spread:
    """The sample's γ and Hessian, as a start on all of the rows."""
    ridge = Ridge.of(sampled)
    guess = ridge.hessian(sampled.gamma) / ridge.curvature
    return replace(sampled, design=in_basis(counted, sampled.design.affine), hessian_guess=guess)


def one_step(sampled: Spread, counted: Design) -> tuple[Spread, Survey]:
    """Newton's step on all of the rows, and their survey, moved as the step moves the sample's."""
    start, n = widened(sampled, counted), counted.rows.n
    sums = survey(start.design, start.gamma)
    gradient = sums.gradient / n + start.penalty * start.gamma
    gamma = start.gamma - np.linalg.solve(start.curvature * start.hessian_guess, gradient)
    before, after = (survey(sampled.design, each).products for each in (start.gamma, gamma))
    products = sums.products + (after - before) * n / sampled.design.rows.n
    return replace(start, gamma=gamma), sums._replace(products=products, total=0.0)
