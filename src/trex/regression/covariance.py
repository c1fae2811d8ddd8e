"""A regression's stacked equations as moment rows and a Jacobian, for the shared sandwich."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from trex import tuning
from trex._linalg import standard_errors, weighted_gram
from trex._typing import Array, Column, Index
from trex.inference.bootstrap import bootstrap
from trex.inference.meat import inflates_rows, meat_and_sums
from trex.inference.moments import Hat, MomentRows, Moments, is_fitted_exactly
from trex.inference.options import Bootstrap, Vcov
from trex.inference.sandwich import Covariance, bread
from trex.regression.design import Block, Design
from trex.regression.equations import Point, SpreadRows
from trex.regression.fit import Model, solve
from trex.regression.solution import Solution
from trex.rows.threads import serial_blas

# Trying σ's equations on a sample pays only if there are so many times more rows.
_WORTH_A_SAMPLE = 5


@serial_blas
def covariance(fit: Solution, model: Model, vcov: Vcov) -> tuple[Covariance, Array | None]:
    """The covariance of β under a resolved `vcov`, and that of θ where it maps to that."""
    design, k = fit.design, fit.design.rank
    if reason := model.loss.why_no_errors(design):
        return Covariance(
            np.full((len(fit.beta),) * 2, np.nan), design.df, "none", reason=reason
        ), None
    if fit.exact:
        return _reported(design, Covariance(np.zeros((k, k)), design.df, "exact"), np.eye(k))
    if isinstance(vcov, Bootstrap):
        return bootstrap(partial(_refit, model), vcov, design.rows.n, design.nobs, k), None
    if vcov in ("iid", "plugin"):
        meat, derivatives = _iid(fit, str(vcov))
    else:
        if isinstance(vcov, str):
            fit = _without_idle_spread(fit)
        textbook = isinstance(vcov, str) and vcov != "robust" and not model.loss.estimates_slope
        rows = _Rows.of(fit, 0.0 if textbook else tuning.POOLING, inflates_rows(vcov))
        moments = _moment_rows(design, rows, *_columns(fit))
        if fit.spread:
            moments = replace(moments, rows=design.rows.halved())
        meat, derivatives = meat_and_sums(moments, vcov)
    return _reported(design, meat, _bread(derivatives))


def influence(fit: Solution, index: Index) -> Array:
    """For a sample of the rows, each one's pull on the θ that this sample would give."""
    moments = _pooled_rows(fit)
    built = moments.build(
        *(c if c is None else moments.rows.take(c, index) for c in moments.columns)
    )
    return built.rows().T @ _bread(built.sums, singular=True).T


def _without_idle_spread(fit: Solution) -> Solution:
    """Where the line is right, γ's error does not reach θ, and its equations only cost time."""
    design, sampler = fit.design, fit.design.sampler
    if not (fit.spread and sampler) or design.rows.n < _WORTH_A_SAMPLE * sampler.size:
        return fit
    spread = replace(fit.spread, design=fit.spread.design.sample(sampler))
    resid = design.rows.take(fit.resid, sampler.sample.positions)
    moments = _pooled_rows(replace(fit, design=design.sample(), resid=resid, spread=spread))
    built = moments.build(*moments.columns)
    meat = weighted_gram(built.rows(), 1 / sampler.sample.counts)

    def errors(derivatives: dict) -> Array:
        to_beta = design.to_beta @ _bread(derivatives, singular=True)
        return standard_errors(to_beta @ meat[: to_beta.shape[1], : to_beta.shape[1]] @ to_beta.T)

    others = {name: row for name, row in built.sums.items() if name != "spread"}
    if not np.allclose(errors(others), errors(built.sums), rtol=tuning.IDLE_SPREAD, atol=0):
        return fit
    return replace(fit, spread=None, equations=fit.equations[:-1])


def _pooled_rows(fit: Solution) -> MomentRows:
    return _moment_rows(fit.design, _Rows.of(fit, tuning.POOLING, False), *_columns(fit))


def from_influence(design: Design, influence: Array, vcov: Vcov) -> tuple[Covariance, Array | None]:
    """`covariance`, for an estimator whose error in θ is the sum of these rows."""
    meat, _ = meat_and_sums(_moment_rows(design, partial(_given, design.rows.n), influence), vcov)
    return _reported(design, meat, np.eye(design.rank))


def _reported(design: Design, meat: Covariance, to_theta: Array) -> tuple[Covariance, Array | None]:
    whitened = meat.mapped(to_theta)
    found = whitened.mapped(design.to_beta).with_reference(meat)
    return found, whitened.matrix


def _bread(derivatives: dict[str, dict[str, Array]], singular: bool = False) -> Array:
    """The map from the stacked moments to θ with its shift. A sample's may be `singular`."""
    sizes = {name: len(row[name]) for name, row in derivatives.items()}
    names = np.repeat(list(sizes), list(sizes.values()))
    jacobian = np.block(
        [
            [row.get(name, np.zeros((sizes[own], size))) for name, size in sizes.items()]
            for own, row in derivatives.items()
        ]
    )
    # σ is fitted twice, each time to the residuals of an earlier θ. So θ's error feeds back through
    # σ once, and not for ever as it would at a fixed point of the two.
    feedback = jacobian * np.outer(names == "spread", names == "theta")
    direct = bread(jacobian - feedback, np.eye(len(names)) if singular else None)
    to_theta = np.eye(sizes["theta"], len(names))
    to_theta[0] += names == "shift"
    return to_theta @ (direct + direct @ feedback @ direct)


def _moment_rows(design: Design, build: Callable[..., Moments], *columns: Column) -> MomentRows:
    n = design.rows.n
    on_blocks, *every = design.blockwise(build, design.absorbed_leverage, *columns)
    return MomentRows(
        rows=design.rows,
        build=on_blocks,
        columns=tuple(every),
        nobs=design.nobs,
        n_params=design.rank,
        contrasts=design.to_beta,
        build_hat=design.blockwise(partial(_hat, n))[0],
        effects=design.groups,
        gaps=design.gaps,
        weighted=design.weights is not None,
    )


def _hat(n: int, block: Block, absorbed: Array | None, *_: Any) -> Hat:
    z = block.columns()
    own = block.weighted(np.einsum("ij,ij->j", z, z) / n)
    return Hat(z, block.weights, n, own, own if absorbed is None else np.minimum(own + absorbed, 1))


def _given(n: int, block: Block, absorbed: Array | None, influence: Array) -> Moments:
    return Moments([(influence.T, 1.0)], hat=_hat(n, block, absorbed))


def _columns(fit: Solution) -> tuple[Column, ...]:
    spread = fit.spread.design if fit.spread else None
    return fit.resid, fit.profiled, *((spread.matrix, spread.y, spread.weights) if spread else ())


@dataclass(frozen=True)
class _Rows:
    """Builds a block's moment rows and its share of their Jacobian."""

    equations: tuple[Any, ...]
    n: int
    spread: Any
    pooling: float
    fills_in: bool

    @classmethod
    def of(cls, fit: Solution, pooling: float, fills_in: bool) -> "_Rows":
        basis = fit.spread and partial(_spread_rows, fit.spread.design.basis, fit.spread.gamma)
        return cls(fit.equations, fit.design.rows.n, basis, pooling, fills_in)

    def __call__(
        self, block: Block, absorbed: Any, resid: Array, profiled: Any, *spread: Any
    ) -> Moments:
        hat = _hat(self.n, block, absorbed)
        # A coefficient on a few rows would have no bread if they all fell where ψ is flat.
        pooling = np.minimum(self.pooling * hat.own + 1e-9, 1)
        at = Point(
            block,
            hat.z if profiled is None else profiled.T,
            resid,
            pooling,
            self.spread and self.spread(*spread),
        )
        terms = {equation.sets: equation.terms(at) for equation in self.equations}
        if self.fills_in:
            # The fit passes through a row of leverage 1, so its error is taken to be a typical one.
            typical = self.equations[0].pull.mean_square ** 0.5
            terms["theta"].values[is_fitted_exactly(hat.leverage)] = typical
        parts = [(features, block.weighted(values)) for features, values, _ in terms.values()]
        return Moments(parts, {name: each.derivatives for name, each in terms.items()}, hat)


def _spread_rows(basis: Any, gamma: Array, x: Array, sizes: Array, weights: Array) -> SpreadRows:
    v = basis.columns(x)
    return SpreadRows(v, sizes - gamma @ v, np.ones(len(sizes)) if weights is None else weights)


def _iid(fit: Solution, kind: str) -> tuple[Covariance, dict]:
    """The meat and the Jacobian when the errors over σ are independent of X and of the weights.

    The error in σ then has no first-order effect.
    """
    design, equations = fit.design, [each for each in fit.equations if each.sets != "spread"]
    features, values, derivatives = design.sum(partial(_pooled_sums, equations), fit.resid)
    values = values / design.rows.n
    if kind == "plugin":
        ratio = (fit.information * values[0, 0]) ** 0.5 / equations[0].pull.mean_slope
        derivatives["theta"]["theta"] *= ratio
    else:
        values *= design.nobs / design.df
    which = np.repeat(range(len(values)), [len(row[name]) for name, row in derivatives.items()])
    return Covariance(features * values[np.ix_(which, which)], design.df, kind), derivatives


def _pooled_sums(equations: list, block: Block, resid: Array) -> tuple:
    at, weights = Point(block, block.columns(), resid, None), block.weights
    features, values, derivatives = zip(*(each.terms(at) for each in equations), strict=True)
    return (
        weighted_gram(np.vstack(features), None if weights is None else weights**2),
        weighted_gram(np.array(values), weights),
        dict(zip((each.sets for each in equations), derivatives, strict=True)),
    )


def _refit(model: Model, weights: Array) -> Array:
    return solve(model.reweighted(weights)).beta
