"""Which scores describe the errors' median, mean or quantile, whatever their spread does.

Under y = x′β + σ(x)ε, a fit by ψ averages the quantile slopes with the weights −ψ′. The weights
have their centre at E[ψ′ε]/E[ψ′]. If that is c, a change of spread moves the fit as it moves c.
"""

import numpy as np

from trex import tuning
from trex._linalg import inverse_root
from trex._typing import Array
from trex.rows.distribution import JUST_OVER, Distribution


def level_of(target: str | float) -> float:
    return 0.5 if target == "median" else float(target)


def locate(residuals: Distribution, target: str | float) -> tuple[float, float]:
    """The residuals' mean or quantile, and its standard error."""
    r, size = residuals.values, residuals.size
    if target == "mean":
        mean = residuals.mean(r)
        return mean, (residuals.mean((r - mean) ** 2) / size) ** 0.5
    level = level_of(target)
    margin = 2 * (level * (1 - level) / size) ** 0.5
    low, centre, high = residuals.quantile(np.clip([level - margin, level, level + margin], 0, 1))
    return centre, (high - low) / 4


def centred_ramps(residuals: Distribution) -> tuple[Array, Array]:
    """The ends of ramps, from narrow to wide, on each of which the residuals have mean zero."""
    r, mass = residuals.values, residuals.mass
    split = min(max(int(r.searchsorted(0)), 1), len(r) - 1)
    sides = [(r[:split][::-1], mass[:split][::-1]), (r[split:], mass[split:])]
    # Going outwards from zero, each side gathers this much pull. A ramp takes the same from both.
    pulls = [np.cumsum(np.abs(values) * weights) for values, weights in sides]
    steps = min(pulls, key=lambda pull: pull[-1])
    held = sum(np.interp(steps, p, w.cumsum()) for p, (_, w) in zip(pulls, sides, strict=True))
    chosen = np.interp(np.multiply(tuning.RAMP_SHARES, np.max(held)), held, steps)
    low, high = (np.interp(chosen, p, values) for p, (values, _) in zip(pulls, sides, strict=True))
    return low, high


def ramps_near_zero(residuals: Distribution, error: float) -> tuple[Array, Array]:
    """Ramps centred on either side of zero, as far as its `error` allows, and last on zero."""
    centres = tuning.SLACK * error * np.array([-1, 1, 0])
    low, high = np.hstack([centred_ramps(residuals.shifted(-c)) + c for c in centres])
    return low, high


def is_symmetric(residuals: Distribution, free_centre: bool = True) -> bool:
    """Whether the residuals may be symmetric, about some centre near zero or about zero itself.

    This is the J test of the odd ramps' moment conditions.
    """
    r, mass, size = residuals.values, residuals.mass, residuals.size
    centre = free_centre * float(residuals.quantile([0.25, 0.75]).mean())
    widths = residuals.distance_from(centre).quantile(tuning.SYMMETRY_SHARES)[:, None]
    ramps = (r - centre).clip(-widths, widths)
    covariance = np.dot(ramps * mass, ramps.T)
    root = inverse_root(covariance + tuning.SYMMETRY_RIDGE * np.diag(covariance.diagonal()))[0]
    for _ in range(3 if free_centre else 1):
        centred = r - centre
        means = root @ (centred.clip(-widths, widths) @ mass)
        slopes = root @ ((np.abs(centred) < widths * JUST_OVER) @ mass)
        step = free_centre * float(slopes @ means / (slopes @ slopes or 1))
        centre, unexplained = centre + step, means - step * slopes
    # It takes more evidence where more is at stake: between two humps a median is all but useless.
    near = widths[1, 0] / 4
    share = residuals.mean(np.abs(r - centre) <= near * JUST_OVER) + 1 / size
    gain = float(slopes @ slopes) * (near / share) ** 2
    limit = tuning.SYMMETRY_LIMIT + tuning.SYMMETRY_STAKE * np.log(max(gain, 1))
    return bool(size * unexplained @ unexplained < limit)
