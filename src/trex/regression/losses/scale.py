"""Huber fits whose width follows the residuals, such as the smoothed LAD pilot."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from trex._linalg import weighted_gram
from trex._typing import Array
from trex.regression.design import Design
from trex.regression.losses.objective import advance
from trex.regression.solution import EXACT, Solution
from trex.rows.distribution import Distribution
from trex.scores import Huber, Linear

_PILOT_TOLERANCE = 0.1
_PILOT_ROUNDS = 200
# The share by which a pilot's scale may be off. With effects each round is dear.
_PILOT_SLACK, _PANEL_SLACK = 0.005, 0.3
_PATIENCE = 20


def smoothed_lad(design: Design, corner: float = 1.0, start: Solution | None = None) -> Solution:
    """Least absolute deviations, with the loss rounded off over `corner` typical residuals."""
    # A sharp corner is asked for to get LAD itself, so it is also solved more closely.
    # With ample rows, a fifth of a standard error in each coefficient is close enough.
    tol = _PILOT_TOLERANCE * corner * (design.rank / 2 if design.is_ample else 1)
    if start is not None:
        tol = max(tol, corner * design.rough_tolerance)
    slack = _PANEL_SLACK if design.effects else _PILOT_SLACK
    return follow_scale(design, corner, typical_size, _PILOT_ROUNDS, tol, slack, start)


def _rough_start(design: Design) -> Array:
    """Least squares about the median, which leaves alone any direction that the rows miss."""
    z, y = design.basis.columns(np.asarray(design.matrix)), np.asarray(design.y)
    weights = None if design.weights is None else np.asarray(design.weights)
    theta = np.zeros(design.rank)
    theta[0] = np.partition(y, len(y) // 2)[len(y) // 2] if design.has_constant else 0
    centred = (y - theta[0]) * (1 if weights is None else weights)
    gram = weighted_gram(z, weights) + 1e-14 * len(y) * np.eye(design.rank)
    return theta + np.linalg.solve(gram, z @ centred)


def typical_size(design: Design, residuals: Distribution) -> float:
    """The median absolute residual, not counting as many as the coefficients could make zero."""
    level = min(0.5 + 0.5 * design.n_params / residuals.size, 1)
    return float(residuals.distance_from(0).quantile(level))


def follow_scale(
    design: Design,
    c: float,
    scale_of: Callable[[Design, Distribution], float],
    max_iter: int,
    tol: float,
    slack: float = 0.0,
    start: Solution | None = None,
) -> Solution:
    """Alternate between Newton's method and the scale, until the scale settles or vanishes.

    It has settled once it moves the fit by less than `tol`, or itself by the share `slack`.
    """
    if start is not None:
        fit = start
    elif design.effects:
        absorbed = design.absorbed()
        fit = Solution.at(design, design.least_squares(absorbed), Linear(), absorbed)
    elif design.sampler:
        # A sample's fit is off by a standard error of its own, however well it is solved.
        rough = design.sampler.sample.least_weight
        sampled = follow_scale(design.sample(), c, scale_of, _PILOT_ROUNDS, rough, slack=0.05)
        fit = replace(
            Solution.at(design, sampled.theta, sampled.score), hessian_guess=sampled.hessian_guess
        )
    else:
        fit = Solution.at(design, _rough_start(design), Linear())
    scale, low, high, change = 0.0, 0.0, np.inf, np.inf
    for n_iter in itertools.count():
        wanted = max(scale_of(design, fit.distribution), design.tie_width / 2)
        noise = EXACT * design.rounding(fit.theta)
        if fit.exact or wanted <= noise:
            return replace(fit, score=Huber(c, noise or 1.0), converged=True, exact=True)
        if n_iter:
            # A median has kinks and jumps, across which the scale can swing for ever: bisect.
            low, high = (scale, high) if wanted > scale else (low, scale)
            slow, change = abs(wanted - scale) > change / 2, abs(wanted - scale)
            if low > 0 and high < np.inf and (slow or not low <= wanted <= high):
                wanted = (low + high) / 2
            elif slow and n_iter > _PATIENCE:
                # It is creeping one way, as it can on a handful of rows: stride past its limit.
                wanted = scale * (2 if wanted > scale else 0.5)
            precision = max(scale * (tol / fit.distribution.size) ** 0.5, scale * slack, noise)
            settled = fit.converged and abs(wanted - scale) <= precision
            if settled or n_iter >= max_iter:
                break
        scale = wanted
        fit = advance(fit, Huber(c, scale), max_iter, tol)
    return replace(fit, converged=settled, n_iter=n_iter)
