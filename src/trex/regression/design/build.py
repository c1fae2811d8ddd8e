"""Check a regression's arrays, and find the span of its regressors."""

import numpy as np

from trex._checks import require_choice
from trex._typing import Array, Column
from trex.inference.options import Groups
from trex.regression.design.absorb import absorbing
from trex.regression.design.basis import (
    independent_columns,
    triangle,
    whiten,
)
from trex.regression.design.data import Design
from trex.regression.design.effects import Effects
from trex.regression.design.leverage import leverage_weights
from trex.regression.design.sample import Sampler
from trex.regression.design.weights import normalised
from trex.rows import Rows, rows_of
from trex.rows.threads import serial_blas

MAX_COLUMNS = 2_000
_WIDEST_UNITS = 1e50


@serial_blas
def build_design(
    x: Column,
    y: Column,
    weights: Column = None,
    intercept: bool = True,
    leverage: str | None = None,
    effects: tuple[Groups, ...] = (),
) -> Design:
    """Check numeric arrays of shapes (n, p), (n,) and (n,), and find the regressors' span."""
    require_choice("leverage", leverage, (None, "bounded"))
    _check_shapes(x, y, weights, intercept)
    rows = rows_of(x)
    x, y = rows.align(x), rows.align(y).astype(float, copy=False)
    _check_response(rows, y)
    weights, nobs = normalised(rows, None if weights is None else rows.align(weights))
    factor = triangle(rows, x, weights)
    if leverage == "bounded":
        weights, nobs = normalised(rows, leverage_weights(rows, x, weights))
        factor = triangle(rows, x, weights)
    kept = independent_columns(factor, intercept)
    if not kept:
        raise ValueError("Every column of X is zero and there is no intercept: nothing to fit.")
    if nobs <= len(kept):
        wanted = x.shape[1] + intercept
        raise ValueError(
            f"{wanted} coefficients need at least {wanted + 1} rows with weight; "
            f"got {nobs} sample{'s' * (nobs != 1)}."
        )
    affine, to_beta, has_constant = whiten(factor, kept)
    raw = factor.raw
    sampler = Sampler(rows, x, weights, affine, to_beta[kept], intercept)
    design = Design(
        rows=rows,
        x=x,
        y=y,
        weights=weights,
        intercept=intercept,
        bounded=leverage == "bounded",
        nobs=nobs,
        kept=np.array(kept[int(intercept) :], dtype=np.intp) - 1,
        has_constant=has_constant,
        to_beta=to_beta[kept],
        matrix=x,
        basis=affine,
        affine=affine,
        magnitude=np.sqrt((raw**2).sum(axis=0)) @ np.abs(to_beta),
        means=raw[0, 1:] / raw[0, 0],
        sds=np.sqrt((raw[1:, 1:] ** 2).sum(axis=0)),
        sampler=sampler if sampler.size < rows.n and not effects else None,
    )
    return absorbing(design, Effects(effects)) if effects else design.stored_if_small()


def _check_shapes(x: Column, y: Column, weights: Column, intercept: bool) -> None:
    n, p = x.shape
    if np.isnan(n):
        raise ValueError("X has chunks of unknown size; call X.compute_chunk_sizes() first.")
    for name, column in ("y", y), ("weights", weights):
        if column is not None and np.shape(column) != (n,):
            raise ValueError(
                f"{name} has shape {np.shape(column)}; give one number for each of the {n:,} rows."
            )
    if n == 0:
        raise ValueError(
            f"There are no rows; {p + intercept} coefficients need {p + intercept + 1}."
        )
    if p > MAX_COLUMNS:
        raise ValueError(f"X has {p:,} columns; the limit is {MAX_COLUMNS:,}.")


def _check_response(rows: Rows, y: Column) -> None:
    largest = np.max(rows.sum(_largest, y))
    if not np.isfinite(largest):
        raise ValueError("y contains NaN or infinity; drop those rows.")
    # Variances of a score's slope go as the fourth power of y's units.
    if largest and not 1 / _WIDEST_UNITS < largest < _WIDEST_UNITS:
        raise ValueError(
            f"y reaches {largest:.3g}; rescale it, so that its largest size is between "
            f"{1 / _WIDEST_UNITS:.0e} and {_WIDEST_UNITS:.0e}."
        )


def _largest(y: Array) -> list[float]:
    return [np.abs(y).max()]
