"""Antitonic score matching: learn the loss from the residuals, minimise it, and repeat."""

from dataclasses import dataclass, replace

import numpy as np

from trex import tuning
from trex._typing import Array
from trex.antitonic.learn import Smoothing, bread_score, learn_for_target
from trex.antitonic.targets import is_symmetric, level_of, locate
from trex.regression.design import Design, build_design
from trex.regression.design.reliance import with_reliance
from trex.regression.equations import CentreEquation, Pull, ScoreEquation
from trex.regression.losses.base import Loss
from trex.regression.losses.crossfit import cross_fit
from trex.regression.losses.intercept import pull_of, through_origin, with_intercept
from trex.regression.losses.left_out import left_out
from trex.regression.losses.objective import SummedLoss, advance, typical_slope
from trex.regression.losses.quantile import QuantileLoss
from trex.regression.losses.scale import smoothed_lad, typical_size
from trex.regression.losses.smooth import SquaredLoss
from trex.regression.solution import EXACT, Solution
from trex.rows.distribution import JUST_OVER, Distribution
from trex.rows.ties import is_lumpy
from trex.scores import Huber, Linear, PiecewiseLinear, Quantile, Score
from trex.scores.blend import Blend

# A fit that only feeds the next score need be no closer than a tenth of a standard error.
_INTERIM_TOLERANCE = 0.01


@dataclass(frozen=True, kw_only=True, eq=False)
class LearnedLoss(Loss):
    """The settings of `trex.Antitonic`, each made explicit.

    Attributes
    ----------
    yields_to_ols
        Whether a lumpy response gets least squares instead.
    corner
        How far the pilot rounds LAD's corner, in typical residuals.
    allows_for_leverage
        Whether ψ is learned from left-out residuals, and smoothed where few rows bear on it.
    """

    name, estimates_slope = "ASM", True

    smoothing: Smoothing
    aim: str | float
    intercept: str | float
    pilot: str | Array
    alt_iter: int
    cross_fit: bool
    yields_to_ols: bool
    corner: float
    allows_for_leverage: bool

    @property
    def label(self) -> str:
        settings = f"symmetric={self.smoothing.symmetric}, bandwidth={self.smoothing.bandwidth}"
        return f"antitonic ({settings}{', cross-fitted' * self.cross_fit})"

    @property
    def target(self) -> str | float:
        return self.aim

    @property
    def fits_spread(self) -> bool:
        return self.aim != "shift"

    @property
    def centre(self) -> str | float:
        by_symmetry = self.smoothing.symmetric is True and self.intercept == "median"
        return "centre of symmetry" if by_symmetry else self.intercept

    def suited_to(self, design: Design) -> Loss:
        is_quantile = self.aim not in ("mean", "shift") and self.intercept == self.aim
        if not (self.yields_to_ols or is_quantile):
            return self
        if not is_lumpy(design.rows, design.y, design.weights):
            return self
        if self.yields_to_ols:
            return SquaredLoss(because_of_ties=True)
        # A smooth score would average the quantile's jumps, and so describe something else.
        return QuantileLoss(score=Quantile(level_of(self.aim))).suited_to(design)

    def shift_gain(self, fit: Solution) -> float | None:
        if self.aim not in ("median", "mean") or fit.design.effects:
            return None
        residuals, floor = left_out(fit), _floor(fit)
        own, free = (
            learn_for_target(residuals, self.smoothing, floor, aim) for aim in (self.aim, "shift")
        )
        return own.variance / free.variance

    def rounds(self, with_spread: bool) -> int:
        return 1 if self.cross_fit else self.alt_iter

    def start(self, design: Design) -> Solution:
        fit = self._pilot(with_reliance(design) if self.allows_for_leverage else design)
        if design.is_free_to_rise or fit.exact or self.smoothing.symmetric is True:
            return fit
        # Through the origin ψ must have mean zero at the true errors, which only symmetry ensures.
        may_be_odd = self.smoothing.symmetric and isinstance(self.aim, str)
        if may_be_odd and is_symmetric(fit.distribution, free_centre=False):
            return fit
        # Slopes that are fitted on centred X are right wherever the errors are centred.
        wider = build_design(design.x, design.y, design.weights)
        wider = replace(wider, reliance=fit.design.reliance)
        pilot = self.pilot if isinstance(self.pilot, str) else np.append(0, self.pilot)
        fit = replace(self, pilot=pilot)._pilot(wider)
        narrow = replace(wider, intercept=False, to_beta=wider.to_beta[1:], bounded=design.bounded)
        return replace(fit, design=narrow)

    def restart(self, fit: Solution) -> Solution:
        if not (isinstance(self.pilot, str) and self.pilot == "lad"):
            return fit
        design = fit.design
        if design.is_ample:
            score = Huber(self.corner, typical_size(design, fit.distribution))
            point = SummedLoss(design, score, fit.theta, fit.resid, 1.0).slope(fit.theta)
            is_small = point.gradient @ point.gradient <= design.rough_tolerance * point.noise
            if is_small or _is_noise(point.gradient, point.noise):
                return fit
        return smoothed_lad(design, self.corner, fit)

    def refit(self, fit: Solution, final: bool) -> Solution:
        design, smoothing = fit.design, self.smoothing
        if not design.is_free_to_rise:
            smoothing = replace(smoothing, symmetric=True)
        if self.cross_fit:
            refits_pilot = isinstance(self.pilot, str)
            fit, learned = cross_fit(fit, smoothing, refits_pilot, self.max_iter, self.tol)
            return replace(fit, learned=learned)
        residuals = (
            left_out(fit) if self.allows_for_leverage or design.effects else fit.distribution
        )
        learned = learn_for_target(residuals, smoothing, _floor(fit), self.aim)
        score: Score = learned.score
        if design.effects:
            # The variance of a location estimate is not that of slopes beside noisy effects.
            honest = bread_score(learned, residuals.shifted(-learned.origin))
            learned = replace(
                learned, optimism=np.ptp(learned.score.values) / np.ptp(honest.values)
            )
        elif self.allows_for_leverage:
            # A sharp score loses more to the fit's error than the covariance's leverages restore.
            learned = replace(
                learned, variance=learned.variance / max(design.df / design.nobs, tuning.LEAST_KEPT)
            )
        if self.allows_for_leverage:
            needed = tuning.BENDING_ROWS_OF_SHIFT if self.aim == "shift" else tuning.BENDING_ROWS
            score = _blended(learned.score, residuals.shifted(-learned.origin), design, needed)
        tol = self.tol if final or self._may_settle(design) else max(self.tol, _INTERIM_TOLERANCE)
        return replace(advance(fit, score, self.max_iter, tol, learned.origin), learned=learned)

    def has_settled(self, first: Array, fit: Solution) -> bool:
        if not (fit.learned and self._may_settle(fit.design)):
            return False
        # ψ follows the residuals' level, but their sizes do not.
        move = (fit.theta - first)[int(fit.design.has_constant and not fit.spread) :]
        variance = fit.learned.variance
        is_small = move @ move <= tuning.SETTLED_MOVE**2 * variance
        return bool(is_small) and _is_noise(move, variance / fit.design.nobs)

    def conclude(self, fit: Solution) -> Solution:
        assert fit.learned
        design, residuals, sharp = fit.design, fit.distribution, fit.learned.score
        if design.effects:
            honest = PiecewiseLinear(sharp.knots, sharp.values / fit.learned.optimism)
        else:
            honest = bread_score(fit.learned, residuals)
        slope: Score = honest
        smooth_slope = 0.0
        if isinstance(fit.score, Blend):
            slope = replace(fit.score, sharp=honest)
            smooth_slope = typical_slope(fit.score.smooth, residuals)
        pull = Pull.on(residuals, fit.score, slope)
        fit = replace(fit, equations=(ScoreEquation(pull, True, smooth_slope),))
        if fit.spread and fit.learned and fit.learned.centred:
            rule = "median" if self.aim == "shift" else self.aim
            errors = fit.distribution.shifted(-locate(fit.distribution, rule)[0])
            centring = CentreEquation(pull, pull_of(errors, rule, design.tie_width))
            fit = replace(fit, equations=(*fit.equations, centring))
        if not design.is_free_to_rise or self.centre == "centre of symmetry":
            return fit
        if not design.to_beta[:, 0].any():
            return through_origin(fit)
        return with_intercept(fit, self.intercept)

    def _may_settle(self, design: Design) -> bool:
        return self.allows_for_leverage and not design.effects

    def _pilot(self, design: Design) -> Solution:
        if not isinstance(self.pilot, str):
            return Solution.at(
                design, _given_pilot(design, self.pilot), Linear(), design.absorbed()
            )
        if self.pilot == "ols":
            return SquaredLoss().start(design)
        return smoothed_lad(design, self.corner)


def _is_noise(change: Array, variance: float) -> bool:
    return bool(change @ change <= tuning.SETTLED_ERRORS**2 * len(change) * variance)


def _floor(fit: Solution) -> float:
    """The response's tie width, unless a fit to a few rows has made half of the residuals zero."""
    design, (low, high) = fit.design, fit.distribution.quantile([0.25, 0.75])
    if design.tie_width or high - low > EXACT * design.rounding(fit.theta):
        return design.tie_width
    return float(np.abs(fit.distribution.values).mean())


def _blended(sharp: PiecewiseLinear, residuals: Distribution, design: Design, needed: int) -> Score:
    """ψ, giving way to a wide Huber score wherever too few rows would lie where ψ bends."""
    r, mean = residuals.values, residuals.mean
    slopes = -sharp.derivative(r)
    onset = mean(slopes) ** 2 / (mean(slopes**2) or 1) / needed
    if not 0 < onset < design.most_reliance:
        return sharp
    centre = float(residuals.quantile(0.5))
    width = max(
        float(residuals.distance_from(centre).quantile(tuning.SMOOTH_SHARE)), design.tie_width
    )
    if not width:
        return sharp
    ends = centre + width * np.array([-1, 1])
    ramp = mean(r.clip(*ends)) - ends
    # Both have the same mean and the same mean slope, so the blend moves no estimand.
    values = mean(sharp(r)) + ramp * mean(slopes) / mean(np.abs(r - centre) <= width * JUST_OVER)
    return Blend(sharp, PiecewiseLinear(ends, values), onset)


def _given_pilot(design: Design, beta: Array) -> Array:
    if len(beta) == design.x.shape[1] + design.intercept > design.rank:
        raise ValueError("pilot has coefficients for redundant columns; leave those columns out.")
    if len(beta) != design.rank:
        raise ValueError(
            f"pilot has {len(beta)} coefficients; give {design.rank}"
            f"{', the intercept first' * design.intercept}."
        )
    return np.linalg.solve(design.to_beta, beta).astype(float)
