"""One record for a fit on its way and for a finished one."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from trex._typing import Array, Column
from trex.antitonic.learn import Learned
from trex.regression.design import Design
from trex.rows.distribution import Distribution
from trex.scores import Score
from trex.scores.blend import on_rows

# Residuals within so many rounding errors of zero count as zero.
EXACT = 16


@dataclass(frozen=True, eq=False)
class Spread:
    """log σ(x) = v′γ, less its mean, which leaves σ a geometric mean of 1.

    Attributes
    ----------
    design
        The regression that gave γ: log sizes on the clipped regressors v.
    penalty, curvature
        That regression's ridge and its mean curvature, for each row.
    floor
        The least size of a residual.
    hessian_guess
        Its Hessian over the curvature, roughly.
    mean, scale
        Once γ is final: the mean of v′γ, and σ for the rows of the fit.
    """

    design: Design
    gamma: Array
    penalty: Array
    floor: float
    curvature: float
    hessian_guess: Array
    mean: float = 0.0
    scale: Column = None

    def without_sizes(self) -> "Spread":
        """All that the next σ needs of this one. The sizes would add to the peak of memory."""
        return replace(self, design=replace(self.design, y=None))

    @property
    def coefficients(self) -> Array:
        """log σ's, on 1 and on the clipped columns."""
        return self.design.affine.raw(self.gamma - self.mean * np.eye(len(self.gamma))[0])


@dataclass(frozen=True, eq=False)
class Solution:
    """θ, and the score that it solves: Σ wᵢ zᵢ ψ(rᵢ) = 0.

    Attributes
    ----------
    resid, distribution
        The residuals r = (y − Zθ)/σ, and their weighted distribution.
    exact
        Most residuals are zero to rounding, so the covariance is zero.
    hessian_guess
        Where Newton's method should start for a similar loss.
    spread, learned
        How σ and ψ were estimated, if they were.
    absorbed, profiled
        With effects: their sum in each row, and Z/σ less what they would take over if θ changed.
    shift
        The constant that the intercept's own equation adds to Zθ.
    equations
        All that a finished fit solves, stacked for the covariance. The score's comes first.
    """

    design: Design
    theta: Array
    score: Score
    resid: Column
    distribution: Distribution
    exact: bool = False
    converged: bool = True
    n_iter: int = 0
    hessian_guess: Array | None = None
    spread: Spread | None = None
    learned: Learned | None = None
    absorbed: Array | None = None
    profiled: Array | None = None
    shift: float = 0.0
    equations: tuple[Any, ...] = ()

    @classmethod
    def at(
        cls,
        design: Design,
        theta: Array,
        score: Score,
        absorbed: Array | None = None,
        resid: Column = None,
    ) -> "Solution":
        """The residuals at θ are computed unless they are given."""
        resid = design.residuals(theta, absorbed) if resid is None else resid
        distribution = design.distribution(resid)
        largest = max(-distribution.values[0], distribution.values[-1])
        exact = largest <= EXACT * design.rounding(theta)
        return cls(design, theta, score, resid, distribution, bool(exact), absorbed=absorbed)

    @cached_property
    def beta(self) -> Array:
        """The intercept, if there is one, then the coefficients of `design.kept`."""
        to_beta = self.design.to_beta
        rise = self.shift * self.design.constant * self.design.has_constant
        beta = to_beta @ self.theta + rise * to_beta[:, 0]
        if self.exact:
            noise = EXACT * self.design.rounding(self.theta) * np.abs(to_beta).sum(axis=1)
            beta[np.abs(beta) <= noise] = 0
        return beta

    @property
    def errors(self) -> Column:
        """y − Xβ̂."""
        if not self.shift and self.design.scale is None:
            return self.resid
        return self.design.rows.map(partial(_errors, self.shift), self.resid, self.design.scale)

    @property
    def psi(self) -> Score:
        """An ordinary row's score. With a constant spread it is a function of `errors`."""
        score: Any = on_rows(self.score, None)
        return score.shifted(-self.shift) if self.shift and not self.spread else score

    @property
    def information(self) -> float:
        """The mean of ψ², for ψ on the scale of a log-density's slope."""
        return np.inf if self.exact else self.equations[0].information


def _errors(shift: float, resid: Array, scale: Array | None) -> Array:
    return (resid if scale is None else resid * scale) - shift
