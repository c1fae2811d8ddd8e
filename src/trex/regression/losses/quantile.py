"""Exact quantile regression: a smooth fit, then a linear programme on the rows close to it.

A row far from a good fit keeps its sign at the optimum, so all such rows on one side count as a
single summed row (Portnoy and Koenker's idea). The signs are checked afterwards, which makes the
answer that of the full programme.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from trex import tuning
from trex._typing import Array
from trex.regression.design import Block, Design
from trex.regression.equations import Pull, ScoreEquation
from trex.regression.losses.base import Loss
from trex.regression.losses.interior import check_loss_minimum
from trex.regression.losses.objective import advance
from trex.regression.losses.scale import smoothed_lad
from trex.regression.solution import Solution
from trex.rows.distribution import Distribution, sampled_distribution
from trex.scores import PiecewiseLinear, Quantile


@dataclass(frozen=True, kw_only=True, eq=False)
class QuantileLoss(Loss):
    estimates_slope = True
    score: Quantile

    @property
    def label(self) -> str:
        return "absolute (LAD)" if self.rivals_ols else f"quantile, at level {self.score.level:g}"

    @property
    def target(self) -> str | float:
        return "median" if self.score.level == 0.5 else self.score.level

    def refit(self, fit: Solution, final: bool) -> Solution:
        return _exact_fit(_smoothed(fit, self.score), self.score, self.max_iter)

    def suited_to(self, design: Design) -> Loss:
        if design.effects:
            return SmoothedQuantileLoss(score=self.score, max_iter=self.max_iter, tol=self.tol)
        return self

    def start(self, design: Design) -> Solution:
        return _exact_fit(_smooth_fit(design, self.score), self.score, self.max_iter)

    def conclude(self, fit: Solution) -> Solution:
        design, residuals = fit.design, fit.distribution
        # The sign of a residual that the fit has made zero must not be left to rounding.
        fit = replace(fit, resid=design.rows.map(partial(_snapped, _zero(residuals)), fit.resid))
        window = density_window(residuals, self.score.level, design.rank, design.tie_width)
        return replace(fit, equations=(ScoreEquation(Pull.on(residuals, self.score, window)),))


class SmoothedQuantileLoss(QuantileLoss):
    """With absorbed effects the check loss is rounded off, so that Newton's method applies."""

    @property
    def label(self) -> str:
        return f"{super().label}, smoothed because of the absorbed effects"

    def start(self, design: Design) -> Solution:
        fit = smoothed_lad(design)
        return fit if fit.exact else self._minimum(fit, self._width(fit))

    def refit(self, fit: Solution, final: bool) -> Solution:
        return self._minimum(fit, self._width(smoothed_lad(fit.design, start=fit)))

    def conclude(self, fit: Solution) -> Solution:
        return Loss.conclude(self, fit)

    def _width(self, pilot: Solution) -> float:
        level = self.score.level
        errors = pilot.distribution.shifted(-float(pilot.distribution.quantile(level)))
        return np.ptp(density_window(errors, level, 0, pilot.design.tie_width).knots) / 2

    def _minimum(self, fit: Solution, width: float) -> Solution:
        return advance(fit, self.score.smoothed(-width, width), self.max_iter, self.tol)


def _exact_fit(fit: Solution, score: Quantile, max_iter: int) -> Solution:
    if fit.exact:
        return replace(fit, score=score, converged=True)
    design, rows, resid = fit.design, fit.design.rows, fit.resid
    # A row's fitted value is uncertain in proportion to |z|, which keeps rare dummies' rows close.
    distance = rows.map(_distance, resid, design.squared_norms)
    distances = sampled_distribution(rows, distance, None)
    scale = (
        fit.distribution.distance_from(0).quantile(0.75) or np.abs(fit.distribution.values).max()
    )
    share = 4 * (design.rank / rows.n) ** 0.5
    while True:
        # The cap keeps a wild y out of the programme, whose tolerance is relative.
        band = min(distances.quantile(min(share, 1)), 1e3 * share * scale)
        near, sides = design.sum(partial(_split, band), resid, distance)
        # A summed row stands far enough out to keep its sign while the step is in the band.
        far = 1e2 * max(band, scale) * np.linalg.norm(sides[:-1], axis=0) + scale * sides[-1]
        sides[-1] = far * [-1, 1]
        table = np.hstack([*near, sides[:, far > 0]])
        step, converged, n_iter = check_loss_minimum(
            table[:-1], table[-1] / scale, score.level, max_iter
        )
        final = Solution.at(design, fit.theta + scale * step, score)
        crossed = rows.map(partial(_crossed, band), resid, final.resid, distance)
        kept_sides = (np.sign(sides[-1] - scale * step @ sides[:-1]) == np.sign(sides[-1])).all()
        if not converged or (kept_sides and not rows.sum(np.sum, crossed)):
            return replace(final, converged=converged, n_iter=n_iter)
        distance, share = rows.map(_bring_close, distance, crossed), 2 * share


def density_window(
    residuals: Distribution, level: float, zeros: int, tie_width: float
) -> PiecewiseLinear:
    """A smoothed quantile score whose mean slope estimates the errors' density at zero.

    The window spans Hall and Sheather's bandwidth in quantile levels, and at least the response's
    `tie_width`. `zeros` residuals were made zero by the fit and say nothing of the density.
    """
    # Under a fitted spread, or without an intercept, zero need not be the residuals' own quantile.
    r, margin = residuals.values, (zeros + 1) / residuals.size
    zero = _zero(residuals)
    at = float(
        np.clip(level, residuals.mean(r < -zero) - margin, residuals.mean(r <= zero) + margin)
    )
    z = ndtri(level)
    shape = 1.5 * np.exp(-z * z) / (2 * np.pi * (2 * z * z + 1))
    half = min((1.96**2 * shape / residuals.size) ** (1 / 3), level, 1 - level)
    forced = zeros / (2 * residuals.size)
    low, high = residuals.quantile(np.clip([at - half - forced, at + half + forced], 0, 1))
    floor = max(tie_width / 2, 1e-6 * (high - low)) or 1e-9 * np.abs(residuals.values).max()
    window = Quantile(level).smoothed(min(low, -floor), max(high, floor))
    # Beside a gap in the errors their density says little of the estimate's error, so that must
    # also stay in proportion to the farther end of the distribution-free interval.
    error = (level * (1 - level) / residuals.size) ** 0.5
    reach = np.abs(residuals.quantile(np.clip([at - 2 * error, at + 2 * error], 0, 1))).max()
    density = 2 * half / np.ptp(window.knots)
    share = min(half / (half + forced), tuning.MOST_REACH * error / (reach * density or 1e-300))
    return PiecewiseLinear(window.knots, window.values * share)


def _smooth_fit(design: Design, score: Quantile) -> Solution:
    if design.is_large:
        fit = Solution.at(design, _smooth_fit(design.sample(), score).theta, score)
    else:
        fit = smoothed_lad(design)
        if design.has_constant:
            lift = fit.distribution.quantile(score.level) * np.eye(design.rank)[0]
            fit = Solution.at(design, fit.theta + lift, score)
    return fit if fit.exact else _smoothed(fit, score)


def _smoothed(fit: Solution, score: Quantile) -> Solution:
    design = fit.design
    low, high = density_window(fit.distribution, score.level, design.rank, design.tie_width).knots
    smooth = score.smoothed((low - high) / 2, (high - low) / 2)
    return advance(fit, smooth, max_iter=10, tol=1.0)


def _zero(residuals: Distribution) -> float:
    return 1e-9 * float(np.ptp(residuals.quantile([0.25, 0.75])))


def _snapped(zero: float, resid: Array) -> Array:
    return np.where(np.abs(resid) <= zero, 0.0, resid)


def _distance(resid: Array, squared_norms: Array) -> Array:
    return np.abs(resid) / np.sqrt(squared_norms + 1e-30)


def _split(band: float, block: Block, r: Array, distance: Array) -> tuple[list[Array], Array]:
    """Weighted (z, r) for each near row, and (Σz, Σ1) for the rows below and above, as columns."""
    w = block.weighted(np.ones(len(r)))
    far = distance > band
    near = np.flatnonzero(~far & (w > 0))
    sides = [np.append(block.cross(v), v.sum()) for v in (w * (far & (r < 0)), w * (far & (r > 0)))]
    return [np.vstack([block.take(near).columns(), r[near]]) * w[near]], np.column_stack(sides)


def _crossed(band: float, before: Array, after: Array, distance: Array) -> Array:
    return 1.0 * ((distance > band) & (np.sign(before) != np.sign(after)))


def _bring_close(distance: Array, crossed: Array) -> Array:
    return distance * (1 - crossed)
