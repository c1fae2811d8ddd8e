"""The errors' spread σ(x), shrunk towards a constant.

log σ = v′γ solves Σ wᵢ vᵢ (0.79 − min(|rᵢ|/σᵢ, 2.5)) + τγ = 0, for v the clipped regressors. That
is a ridge M-regression of log |r| on v, so it shares the design and the solver of the fit itself.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from trex import tuning
from trex._linalg import weighted_sum
from trex._typing import Array, Column
from trex.regression.design import Block, Design
from trex.regression.design.clipped import clipped_basis, in_basis
from trex.regression.equations import SpreadEquation
from trex.regression.plain_spread import idle_ridge, one_step, sampled_spread, widened
from trex.regression.sizes import SIZE_SCORE, ConstantSpread, Survey, log_size, minimum, survey
from trex.regression.solution import Solution, Spread

# With ample rows, Newton's tolerance for each coefficient. The last σ's error reaches θ directly.
_FIRST_TOL, _LAST_TOL = 0.1, 0.001
# A bend this close to its limit is judged after a second step.
_CLOSE_CALL = 0.1


def standardise(fit: Solution, regressors: Design) -> Solution:
    """Fit σ to the residuals, and restate the fit on rows that are divided by it."""
    spread = fit_spread(fit, regressors)
    if spread is None:
        return fit
    design, to_theta = fit.design.standardised(spread.scale)
    theta, absorbed = to_theta @ fit.theta, fit.absorbed
    if absorbed is not None:
        # Z is free of the effects under other weights now, so they take up the difference.
        absorbed = absorbed + fit.design.matrix @ fit.theta - design.matrix @ theta
    resid = design.rows.map(_rescaled, fit.resid, fit.design.scale, design.scale)
    # A second σ leaves the coordinates much as the first made them.
    guess = fit.hessian_guess if fit.spread else None
    restated = Solution.at(design, theta, fit.score, absorbed, resid)
    return replace(restated, spread=spread, hessian_guess=guess)


def with_spread_equation(fit: Solution) -> Solution:
    """Stack γ's equations. Where the line is not exact, other weights give another line."""
    if fit.spread is None:
        return fit
    return replace(
        fit,
        equations=(
            *fit.equations,
            SpreadEquation(SIZE_SCORE, fit.spread.penalty, fit.spread.floor),
        ),
    )


def fit_spread(fit: Solution, regressors: Design) -> Spread | None:
    """None unless the residuals' size follows the regressors by more than chance would give."""
    typical = float(fit.distribution.distance_from(0).quantile(0.75))
    floor = max(tuning.LEAST_SIZE * typical, fit.design.tie_width / 2)
    floor = floor or (fit.spread.floor if fit.spread else 0.0)
    if not (floor and regressors.sds.any()):
        return None
    hat = fit.design.noticeable_hat
    sizes = regressors.rows.map(partial(log_size, floor), fit.resid, fit.design.scale, hat)
    counted = replace(regressors, y=sizes)
    if hat is not None:
        counted = counted.reweighted(regressors.rows.map(_weight, hat, regressors.weights))
    if fit.spread:
        design = replace(fit.spread.design, y=sizes, weights=counted.weights)
        again = replace(fit.spread, design=design, floor=floor)
        spread = minimum(again, _LAST_TOL * design.rank) if design.is_ample else minimum(again)
        return _with_scale(spread, regressors.weights)
    constant = ConstantSpread.of(counted, fit.design.df / fit.design.nobs, floor)
    first = _first_spread(constant, counted, regressors)
    return first and _with_scale(first, regressors.weights)


def _first_spread(constant: ConstantSpread, counted: Design, regressors: Design) -> Spread | None:
    """Fit log σ as a line, and again with the columns along which that leaves a bend."""
    line, sums = _line(constant, counted, regressors)
    folded = constant.bends(counted, sums)
    if not folded.size:
        return line
    if sampled := sampled_spread(constant, counted, folded):
        return minimum(widened(sampled, counted), _FIRST_TOL * sampled.design.rank)
    return _shrunk(constant, counted, regressors, folded)


def _line(
    constant: ConstantSpread, counted: Design, regressors: Design
) -> tuple[Spread | None, Survey]:
    """The line, and the survey of what it leaves."""
    sampled, flat = sampled_spread(constant, counted), None
    if not sampled and counted.is_large and counted.has_constant:
        # A look at the regressors as they are can save clipping them.
        flat = survey(counted, constant.level)
        if not (first := constant.first_step(counted, flat)):
            return None, flat
        if ridge := idle_ridge(first, counted.rows.n):
            sampled = sampled_spread(constant, counted, ridge=ridge)
    if sampled:
        line, sums = one_step(widened(sampled, counted), sampled.design)
        loose, strict = (constant.bends(counted, sums, 1 + by * _CLOSE_CALL) for by in (-1, 1))
        return (line, sums) if len(loose) == len(strict) else one_step(line, sampled.design)
    if shrunk := _shrunk(constant, counted, regressors):
        return shrunk, survey(shrunk.design, shrunk.gamma)
    return None, flat or survey(counted, constant.level)


def _shrunk(
    constant: ConstantSpread, counted: Design, regressors: Design, folded: ArrayLike = ()
) -> Spread | None:
    first = constant.first_step(in_basis(counted, clipped_basis(regressors, folded)))
    return first and minimum(first)


def _with_scale(spread: Spread, weights: Column) -> Spread:
    design, gamma = spread.design, spread.gamma
    scale = design.map(_exp_fitted, gamma=np.append(0, gamma[1:]))
    # A sample's coordinates are not quite centred on all of the rows.
    mean = design.rows.sum(_total_log, scale, weights) / design.rows.n
    scale *= np.exp(-mean)
    return replace(spread, mean=gamma[0] + mean, scale=scale)


def _exp_fitted(block: Block, gamma: Array) -> Array:
    return np.exp(block.fitted(gamma))


def _total_log(scale: Array, weights: Array | None) -> float:
    return weighted_sum(np.log(scale), weights)


def _rescaled(resid: Array, old: Array | None, new: Array) -> Array:
    return (resid if old is None else resid * old) / new


def _weight(hat: Array, weights: Array | None) -> Array:
    return np.maximum(1 - hat, 0) * (1 if weights is None else weights)
