"""The estimating equations that a fit stacks, each of the form Σ wᵢ fᵢ ψᵢ = 0.

Each `sets` one group of parameters, and gives its sum's derivative in the groups that it reads.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from trex._linalg import weighted_gram
from trex._typing import Array
from trex.regression.design import Block
from trex.rows.distribution import Distribution
from trex.scores import Score
from trex.scores.blend import on_rows


@dataclass(slots=True)
class Point:
    """A block of rows at the solution.

    Attributes
    ----------
    z, resid
        The regressors, shape (k, rows), and the residuals, both divided by σ.
    pooling
        For each row, the share of the way by which its ψ′ is drawn to the mean. None draws all
        of them the whole way.
    spread
        The same rows of the regression that gave σ, if that was fitted.
    """

    block: Block
    z: Array
    resid: Array
    pooling: Array | None
    spread: "SpreadRows | None" = None


class SpreadRows(NamedTuple):
    """σ's regressors v, the log sizes less v′γ, and their weights."""

    v: Array
    resid: Array
    weights: Array


class Terms(NamedTuple):
    """A block's f, of shape (parameters, rows), its ψ, and its share of the derivatives."""

    features: Array
    values: Array
    derivatives: dict[str, Array]


@dataclass(frozen=True)
class Pull:
    """A score, and how a change in the residuals moves it.

    Attributes
    ----------
    smooth
        The score whose slope stands for ψ′. It is not ψ if that jumps, or was fitted to these rows.
    mean_slope, mean_square
        The means of −ψ′ and of ψ².
    """

    psi: Score
    smooth: Score
    mean_slope: float
    mean_square: float

    @classmethod
    def on(cls, residuals: Distribution, psi: Score, smooth: Score | None = None) -> Self:
        smooth, r = psi if smooth is None else smooth, residuals.values
        return cls(psi, smooth, -residuals.mean(smooth.derivative(r)), residuals.mean(psi(r) ** 2))


@dataclass(frozen=True)
class ScoreEquation:
    """Σ wᵢ zᵢ ψ(rᵢ) = 0.

    A `calibrated` ψ is on the scale of a log-density's slope. If ψ is a `Blend`, `smooth_slope` is
    the mean slope of its smooth part.
    """

    sets: ClassVar[str] = "theta"
    pull: Pull
    calibrated: bool = False
    smooth_slope: float = 0.0

    @property
    def information(self) -> float:
        pull = self.pull
        return pull.mean_square if self.calibrated else pull.mean_slope**2 / pull.mean_square

    def curvature(self, block: Block, resid: Array, pooling: Array | float) -> Array:
        """−ψ′, drawn the share `pooling` of the way to its mean."""
        smooth, mean = on_rows(self.pull.smooth, block.reliance), self.pull.mean_slope
        if (shares := getattr(smooth, "shares", None)) is not None:
            mean += shares * (self.smooth_slope - mean)
        return pooling * mean - (1 - pooling) * smooth.derivative(resid)

    def terms(self, at: Point) -> Terms:
        block, pull = at.block, self.pull
        psi = np.array(on_rows(pull.psi, block.reliance)(at.resid), dtype=float)
        pooling = 1.0 if at.pooling is None else at.pooling
        curvature = self.curvature(block, at.resid, pooling)
        derivatives = {
            "theta": weighted_gram(at.z, block.weighted(curvature)),
            "centre": -np.dot(at.z, block.weighted(np.ones(len(psi))))[:, None],
        }
        if at.spread:
            # A wider σ shrinks both a row's regressors and its residual. Its overall level is idle.
            # The pooled share of −ψ′r is taken as −ψ, which a wild residual cannot inflate.
            own = self.curvature(block, at.resid, 0.0) * at.resid
            change = block.weighted((1 - pooling) * own - (1 + pooling) * psi)
            derivatives["spread"] = np.dot(at.z * change, at.spread.v.T)
            derivatives["spread"][:, 0] = 0
        return Terms(at.z, psi, derivatives)


@dataclass(frozen=True)
class CentreEquation:
    """A learned ψ is centred on a fit whose errors have their `target` at zero.

    So the noise of that mean or quantile takes the place of the noise in ψ's own mean.
    """

    sets: ClassVar[str] = "centre"
    score: Pull
    target: Pull

    def terms(self, at: Point) -> Terms:
        ratio, ones = self.score.mean_slope / self.target.mean_slope, np.ones((1, len(at.resid)))
        psi = on_rows(self.score.psi, at.block.reliance)(at.resid)
        total = at.block.weighted(ones).sum(keepdims=True)
        return Terms(ones, psi - ratio * self.target.psi(at.resid), {"centre": -total})


@dataclass(frozen=True)
class InterceptEquation:
    """The `shift` puts the mean or a quantile of the errors, in the units of y, at zero."""

    sets: ClassVar[str] = "shift"
    pull: Pull
    shift: float

    def terms(self, at: Point) -> Terms:
        scale = np.ones(len(at.resid)) if at.block.scale is None else at.block.scale
        errors, slope = at.resid * scale - self.shift, scale * self.pull.mean_slope
        if at.pooling is not None:
            slope = -scale * self.pull.smooth.derivative(errors)
        along = np.dot(at.z, at.block.weighted(slope))[None]
        derivatives = {"theta": along, "shift": along[:, :1]}
        return Terms(np.ones((1, len(errors))), self.pull.psi(errors), derivatives)


@dataclass(frozen=True, eq=False)
class SpreadEquation:
    """The ridge regression of log |r| that gave σ."""

    sets: ClassVar[str] = "spread"
    score: Any
    penalty: Array
    floor: float

    def terms(self, at: Point) -> Terms:
        assert at.spread
        v, resid, weights = at.spread
        score = self.score(resid)
        curvature = -self.score.derivative(resid, score) * weights
        # Half the log of r² + floor² has this slope in r, less its allowance for leverage.
        scale = 1 if at.block.scale is None else at.block.scale
        along = at.resid / (at.resid**2 + (self.floor / scale) ** 2)
        derivatives = {
            "spread": weighted_gram(v, curvature) + np.diag(self.penalty * len(resid)),
            "theta": np.dot(v * (curvature * along), at.z.T),
        }
        if at.block.weights is not None:
            weights = weights / np.where(weights > 0, at.block.weights, 1)
        return Terms(v, score * weights, derivatives)
