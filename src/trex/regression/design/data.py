"""The design: a regression's data in orthonormal coordinates, and the passes over it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.linalg.lapack import dtrtri

from trex import tuning
from trex._linalg import weighted_sum
from trex._typing import Array, Column, Index
from trex.inference.options import Groups
from trex.regression.design.basis import Identity
from trex.regression.design.block import Block, on_block
from trex.regression.design.effects import TOLERANCE, Effects
from trex.regression.design.sample import Sampler
from trex.regression.design.weights import normalised, trimmed
from trex.rows import MemoryRows, Rows
from trex.rows.distribution import (
    SAMPLE_ROWS,
    Distribution,
    distribution,
    sampled_distribution,
)
from trex.rows.ties import tie_width


@dataclass(frozen=True, eq=False)
class Design:
    """y ≈ Zθ, where Z spans the regressors and Z′WZ = n·I.

    Attributes
    ----------
    x, y
        The caller's arrays, never copied or changed. x has no column of ones.
    weights
        Scaled to mean 1, with any leverage weights multiplied in; None if all are equal.
    nobs
        The rows that have weight.
    kept
        The columns of x that are not redundant.
    has_constant
        Whether the regressors span a constant. θ[0] is then the fit at their mean.
    to_beta
        Maps θ to the intercept, if there is one, and the kept columns' coefficients.
    matrix, basis
        Z's blocks come from `basis` applied to `matrix`. A small Z is simply stored.
    affine
        Maps rows of x to those of Z, before any `scale`: an `Affine`, or a `ClippedBasis` for σ.
    magnitude
        Bounds the size of the terms that make up Zθ, as `magnitude @ |θ|`.
    means, sds
        Of each column of x, weighted.
    sampler
        Chooses the rows of `sample`, if there are enough for that to save time.
    reliance
        For each row, the most that any coefficient rests on it: see `reliance.py`.
    scale
        σ, by which each row of y and of Z is divided; None for 1.
    constant
        The θ[0] that raises the fit by 1.
    effects
        Any absorbed effects. Z is then stored, and is orthogonal to their dummies.
    gaps
        The number of rows that were dropped just before each row, for a time series.
    """

    rows: Rows
    x: Column
    y: Column
    weights: Column
    intercept: bool
    bounded: bool
    nobs: int
    kept: Index
    has_constant: bool
    to_beta: Array
    matrix: Column
    basis: Any
    affine: Any
    magnitude: Array
    means: Array
    sds: Array
    sampler: Sampler | None = None
    reliance: Column = None
    scale: Column = None
    constant: float = 1.0
    effects: Effects | None = None
    gaps: Index | None = None

    @property
    def rank(self) -> int:
        return self.to_beta.shape[1]

    @property
    def n_params(self) -> int:
        return self.rank + (self.effects.size if self.effects else 0)

    @property
    def df(self) -> int:
        return self.nobs - self.n_params

    @property
    def is_large(self) -> bool:
        """Whether `sample` can stand in for the design, and has fewer rows."""
        return self.sampler is not None

    @property
    def is_ample(self) -> bool:
        """Whether each coefficient has so many rows that a fit leaves no mark on its residuals."""
        return self.is_large and self.df > 0.998 * self.nobs

    @property
    def groups(self) -> tuple[Groups, ...]:
        """The levels of each absorbed effect."""
        return self.effects.groups if self.effects else ()

    def stored_if_small(self) -> "Design":
        """With few rows, Z is formed once and not in each pass."""
        if self.rows.n > SAMPLE_ROWS or not isinstance(self.rows, MemoryRows):
            return self
        return replace(self, matrix=self.affine.columns(self.x).T, basis=Identity())

    @cached_property
    def tie_width(self) -> float:
        """The scale below which y shows only its rounding or its point masses."""
        return tie_width(self.rows, self.y, self.weights)

    @cached_property
    def _unit(self) -> float:
        """A length that follows y's units, and neither its origin nor the order of the rows."""
        return self.rows.sum(partial(_distances, self._mean), self.y, self.weights) / self.rows.n

    @cached_property
    def _mean(self) -> float:
        return self.rows.sum(weighted_sum, self.y, self.weights) / self.rows.n

    @cached_property
    def _absorbing_error(self) -> float:
        """The error that fitting the effects leaves in an ordinary row, beside any wild one."""
        y = sampled_distribution(self.rows, self.y, self.weights)
        centre = float(y.quantile(0.5))
        size = float(y.distance_from(centre).quantile(0.75)) or self._unit
        return 10 * TOLERANCE * size + 1e-15 * abs(centre)

    def blockwise(
        self, function: Callable[..., Any], *columns: Column
    ) -> tuple[Callable[..., Any], *tuple[Column, ...]]:
        """The arguments with which `rows` calls `function(block, *columns)` on each `Block`."""
        own = self.matrix, self.y, self.weights, self.scale, self.reliance
        return partial(on_block, self.basis, function), *own, *columns

    def sum(self, function: Callable[..., Any], *columns: Column) -> Any:
        return self.rows.sum(*self.blockwise(function, *columns))

    def map(self, function: Callable[..., Array], *columns: Column, **fixed: Any) -> Column:
        return self.rows.map(*self.blockwise(partial(function, **fixed), *columns))

    def gram(self) -> Array:
        """Z′WZ/n."""
        return self.sum(_gram) / self.rows.n

    def least_squares(self, absorbed: Array | None = None) -> Array:
        """θ = Z′Wy/n, applied again to its own residuals to remove the rounding in Z′WZ."""
        design = self if absorbed is None else replace(self, y=self.y - absorbed)
        theta = design.sum(partial(_projection, np.zeros(self.rank))) / self.rows.n
        return theta + design.sum(partial(_projection, theta)) / self.rows.n

    def fitted(self, theta: Array) -> Column:
        return self.map(Block.fitted, theta=theta)

    def residuals(self, theta: Array, absorbed: Array | None = None) -> Column:
        """(y − Zθ − absorbed)/σ, for `absorbed` the sum of each row's effects."""
        design = self if absorbed is None else replace(self, y=self.y - absorbed)
        return design.map(Block.residuals, theta=theta)

    def absorbed(self) -> Array | None:
        """The effects' part in the least-squares fit to y."""
        if not self.effects:
            return None
        rest = self.effects.projector(self.precisions).residuals(self.y[None] - self._mean)
        return self.y - rest[0]

    @cached_property
    def _trimmed_weights(self) -> Column:
        return self.trimmed(self.weights)

    def trimmed(self, weights: Column) -> Column:
        return trimmed(self.rows, weights, self.nobs)

    def distribution(self, residuals: Column, weights: Column = None) -> Distribution:
        weights = self._trimmed_weights if weights is None else weights
        return distribution(self.rows, residuals, weights, self.tie_width, self._unit)

    @cached_property
    def squared_norms(self) -> Column:
        """|zᵢ|²."""
        return self.map(_squared_norms)

    @cached_property
    def absorbed_leverage(self) -> Array | None:
        return self.effects.leverage(self.precisions) if self.effects else None

    @property
    def precisions(self) -> Column:
        """w/σ², the weights of least squares on the rows as they are given."""
        if self.scale is None:
            return self.weights
        return (1 if self.weights is None else self.weights) / self.scale**2

    @property
    def is_free_to_rise(self) -> bool:
        """Whether the model can add a constant to every fitted value."""
        return self.has_constant or self.effects is not None

    @cached_property
    def hat(self) -> Column:
        """Each row's leverage, with the share of any absorbed effects."""
        return self.map(partial(_leverage, self.rows.n), self.squared_norms, self.absorbed_leverage)

    @property
    def noticeable_hat(self) -> Column:
        return None if self.is_ample else self.hat

    @cached_property
    def most_reliance(self) -> float:
        return 0.0 if self.reliance is None else float(self.reliance.max())

    def standardised(self, scale: Column) -> tuple["Design", Array]:
        """The rows divided by `scale` and made orthonormal again, and the map to their θ."""
        scaled = replace(self, scale=scale)
        if self.effects:
            rest = self.effects.projector(scaled.precisions).residuals(self.matrix.T)
            scaled = replace(scaled, matrix=rest.T)
        gram = scaled.gram()
        root = np.linalg.cholesky(gram + 1e-13 * np.diag(gram.diagonal())).T
        inverse = dtrtri(root)[0]
        matrix, basis = self.basis.transformed(scaled.matrix, inverse)
        design = replace(
            self,
            scale=scale,
            matrix=matrix,
            basis=basis,
            affine=self.affine.transformed(self.x, inverse)[1],
            to_beta=self.to_beta @ inverse,
            magnitude=self.magnitude @ np.abs(inverse),
            constant=self.constant * root[0, 0],
        )
        # What depends on y alone need not be found again.
        vars(design).update({name: getattr(self, name) for name in ("tie_width", "_unit", "_mean")})
        return design, root

    def rounding(self, theta: Array) -> float:
        """The size of the rounding error in a residual."""
        absorbing = self._absorbing_error if self.effects else 0.0
        return 1e-15 * float(self.magnitude @ np.abs(theta)) + absorbing

    @property
    def rough_tolerance(self) -> float:
        """A Newton decrement from which one step will do for a fit that only starts the rounds.

        A coefficient that rests on few rows has a small gradient however far off it is.
        """
        return tuning.ROUGH_MOVE**2 * self.nobs if self.is_ample and self.reliance is None else 0.0

    def sample(self, sampler: Sampler | None = None) -> "Design":
        """The rows that its own or another `sampler` holds, in the same coordinates."""
        sampler = sampler or self.sampler
        assert sampler
        index, x, counts = sampler.sample
        if self.x is not sampler.x:
            x = self.rows.take(self.x, index)
        y, weights, scale, reliance = (
            column if column is None else self.rows.take(column, index)
            for column in (self.y, self.weights, self.scale, self.reliance)
        )
        if np.ptp(counts):
            weights = counts if weights is None else counts * weights
        z = self.basis.columns(x).T
        part = replace(
            self,
            rows=MemoryRows.like(z),
            x=x,
            y=y,
            matrix=z,
            basis=Identity(),
            scale=scale,
            sampler=None,
            reliance=reliance,
        )
        return part.reweighted(weights if np.any(weights) else None)

    def reweighted(self, weights: Column) -> "Design":
        """Other weights in the same coordinates, which stay only roughly orthonormal."""
        weights, nobs = normalised(self.rows, weights)
        return replace(self, weights=weights, nobs=nobs)


def _distances(centre: float, y: Array, weights: Array | None) -> float:
    return weighted_sum(np.abs(y - centre), weights)


def _projection(theta: Array, block: Block) -> Array:
    resid = block.residuals(theta) if theta.any() else block.scaled(block.y)
    return block.cross(block.weighted(resid))


def _squared_norms(block: Block) -> Array:
    z = block.columns()
    return np.einsum("ij,ij->j", z, z)


def _leverage(n: int, block: Block, squared_norms: Array, absorbed: Array | None) -> Array:
    return np.minimum(block.weighted(squared_norms / n) + (0 if absorbed is None else absorbed), 1)


def _gram(block: Block) -> Array:
    weights = block.weights if block.scale is None else block.weighted(1 / block.scale**2)
    return block.basis.gram(block.matrix, weights)
