"""Coordinates in which the regressors are orthonormal, so that no step depends on their units."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from trex._linalg import by_column, column_sums, weighted_gram
from trex._typing import Array, Column
from trex.rows import Rows

# A Gram matrix squares the condition number. Past this variance inflation factor QR takes over.
_GRAM_INFLATION = 1e6
# A column is redundant when the earlier ones leave less than this share of its spread.
_REDUNDANT = 1e-7
_ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class Affine:
    """Z = [1, X − shift]·transform, applied to a block of X without forming Z where possible.

    If the columns are `nearly_collinear`, a Gram matrix of X itself would be too inexact.
    """

    shift: Array | None
    transform: Array
    nearly_collinear: bool = False

    def times(self, x: Array, theta: Array) -> Array:
        """Zθ."""
        beta = self.transform @ theta
        fitted = _double(x) @ beta[1:]
        fitted += beta[0] if self.shift is None else beta[0] - self.shift @ beta[1:]
        return fitted

    def cross(self, x: Array, v: Array) -> Array:
        """Z′v."""
        total, products = v.sum(), column_sums(_double(x), v)
        if self.shift is not None:
            products -= total * self.shift
        return np.append(total, products) @ self.transform

    def columns(self, x: Array) -> Array:
        """Z′, shape (k, rows), as a new array."""
        z = self.transform[1:].T @ _less(x, self.shift).T
        z += self.transform[0][:, None]
        return z

    def gram(self, x: Array, weights: Array | None) -> Array:
        """Z′WZ."""
        if self.nearly_collinear:
            return weighted_gram(self.columns(x), weights)
        return self.transform.T @ shifted_gram(self.shift, x, weights) @ self.transform

    def prepared(self, x: Array) -> tuple["Affine", Array]:
        """A block needs no work before its products, unlike one of a `ClippedBasis`."""
        return self, x

    def transformed(self, x: Column, by: Array) -> tuple[Column, "Affine"]:
        """The matrix and the basis that give Z·by."""
        return x, replace(self, transform=self.transform @ by)


@dataclass(frozen=True)
class Identity:
    """The same products for rows that are already those of Z."""

    def times(self, z: Array, theta: Array) -> Array:
        return np.dot(z, theta)

    def cross(self, z: Array, v: Array) -> Array:
        return np.dot(v, z)

    def columns(self, z: Array) -> Array:
        return z.T.copy()

    def gram(self, z: Array, weights: Array | None) -> Array:
        return weighted_gram(z.T, weights)

    def prepared(self, z: Array) -> tuple["Identity", Array]:
        return self, z

    def transformed(self, z: Array, by: Array) -> tuple[Array, "Identity"]:
        return (by.T @ z.T).T, self


@dataclass(frozen=True, eq=False)
class Triangle:
    """R with R′R the weighted mean of the outer products of the rows of [1, X − shift]."""

    factor: Array
    shift: Array | None
    nearly_collinear: bool = False

    @property
    def raw(self) -> Array:
        """The factor of [1, X]."""
        if self.shift is None:
            return self.factor
        return self.factor + np.outer(self.factor[:, 0], np.append(0, self.shift))


def triangle(rows: Rows, x: Column, weights: Column) -> Triangle:
    """One pass over a well-conditioned X, a second to centre it, and if need be a third by QR."""
    gram = rows.sum(gram_with_ones, x, weights) / rows.n
    if not np.isfinite(gram).all():
        column = np.argmin(np.isfinite(gram.diagonal())) - 1
        raise ValueError(
            f"X contains NaN, infinity or a value too large to square, in column {column}; "
            "drop those rows or rescale the column."
        )
    if (factor := _safe_factor(gram)) is not None:
        return Triangle(factor, None)
    shift = gram[0, 1:] / gram[0, 0]
    centred = rows.sum(partial(shifted_gram, shift), x, weights) / rows.n
    if (factor := _safe_factor(centred)) is not None:
        return Triangle(factor, shift)
    stacked = rows.sum(partial(_block_triangle, shift), x, weights, least=20 * len(gram))
    return Triangle(np.linalg.qr(np.vstack(stacked), mode="r") / rows.n**0.5, shift, True)


def _safe_factor(gram: Array) -> Array | None:
    factor, failed = dpotrf(gram)
    if failed or not (dtrtri(factor)[0] ** 2).sum(axis=1) @ gram.diagonal() < _GRAM_INFLATION:
        return None
    return factor


def independent_columns(
    triangle: Triangle, intercept: bool, floor: Array | None = None
) -> list[int]:
    """The columns of [1, X] that those before them do not span; without an intercept, of X.

    A column also counts as spanned if no more than its `floor` is left of it.
    """
    size = triangle.factor.shape[1]
    if triangle.shift is None and floor is None:
        return list(range(0 if intercept else 1, size))
    raw = triangle.raw
    columns = triangle.factor if intercept else raw
    sds = np.linalg.norm(triangle.factor[1:], axis=0)
    negligible = _REDUNDANT * sds + _ROUNDING * np.linalg.norm(raw, axis=0)
    negligible = negligible if floor is None else np.maximum(negligible, floor)
    kept: list[int] = []
    axes = np.empty((size, len(columns)))
    for j in range(0 if intercept else 1, size):
        rest, found = columns[:, j], axes[: len(kept)]
        for _ in range(2):  # Gram–Schmidt is accurate only when done twice.
            rest = rest - found @ rest @ found
        if (length := np.linalg.norm(rest)) > negligible[j]:
            axes[len(kept)] = rest / length
            kept.append(j)
    return kept


def whiten(triangle: Triangle, kept: list[int]) -> tuple[Affine, Array, bool]:
    """A basis for the kept columns, the map from θ to the coefficients of [1, X], and whether
    the columns span a constant. If they do, Z's first column is 1 and the others are centred.
    """
    size = triangle.factor.shape[1]
    shift = np.zeros(size - 1) if triangle.shift is None else triangle.shift
    transform = np.zeros((size, len(kept)))
    if kept[0] == 0:
        factor = triangle.factor
        if len(kept) < size or triangle.shift is not None:
            factor = np.linalg.qr(factor[:, kept], mode="r")
            factor *= np.sign(factor[0, 0])
        transform[kept] = dtrtri(factor)[0]
        to_beta = transform.copy()
        to_beta[0] -= shift @ transform[1:]
        return Affine(triangle.shift, transform, triangle.nearly_collinear), to_beta, True
    axes, factor = np.linalg.qr(triangle.raw[:, kept])
    constant = triangle.factor[:, 0] @ axes
    has_constant = triangle.shift is not None and len(independent_columns(triangle, True)) == len(
        kept
    )
    transform[kept] = dtrtri(factor)[0]
    if has_constant:
        rotation = np.linalg.qr(constant[:, None], mode="complete")[0]
        transform = transform @ rotation * np.sign(rotation[:, 0] @ constant)
    return Affine(None, transform, triangle.shift is not None), transform, has_constant


def gram_with_ones(x: Array, weights: Array | None) -> Array:
    """[1, X]′W[1, X]."""
    x = _double(x)
    gram = np.empty((x.shape[1] + 1,) * 2)
    root = np.ones(len(x)) if weights is None else np.sqrt(weights)
    # NaN and infinity show in the result, which saves a pass to look for them.
    with np.errstate(invalid="ignore", over="ignore"):
        # np.dot would copy a slice of a Fortran-ordered matrix once for each factor.
        scaled = (x if x.flags.forc else x.copy("K")) if weights is None else x * root[:, None]
        gram[0, 0], gram[1:, 1:] = np.dot(root, root), np.dot(scaled.T, scaled)
        gram[0, 1:] = gram[1:, 0] = np.dot(root, scaled)
    return gram


def shifted_gram(shift: Array | None, x: Array, weights: Array | None) -> Array:
    """`gram_with_ones` of X − shift."""
    return gram_with_ones(_less(x, shift), weights)


def _less(x: Array, shift: Array | None) -> Array:
    return _double(x) if shift is None else by_column(np.subtract, x, shift)


def _block_triangle(shift: Array, x: Array, weights: Array | None) -> list[Array]:
    block = np.ones((len(x), len(shift) + 1), order="F")
    np.subtract(x, shift, out=block[:, 1:])
    if weights is not None:
        block *= np.sqrt(weights)[:, None]
    return [np.linalg.qr(block, mode="r")]


def _double(x: Array) -> Array:
    return np.asarray(x, dtype=float)
