"""The regressors of the spread: X's columns, clipped so that no row's σ is an extrapolation."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trex import tuning
from trex._linalg import by_column, inverse_root
from trex._typing import Array, Index
from trex.regression.design.basis import Affine, gram_with_ones
from trex.regression.design.data import Design


@dataclass(frozen=True, eq=False)
class Clipped:
    """The columns held within `reach` of their means, then the `folded` ones' distances to them."""

    means: Array
    reach: Array
    folded: Index

    def __call__(self, x: Array) -> Array:
        clipped, distances = self.parts(x)
        return np.hstack([clipped, distances]) if self.folded.size else clipped

    def parts(self, x: Array) -> tuple[Array, Array]:
        clipped = by_column(np.minimum, x, self.means + self.reach)
        by_column(np.maximum, clipped, self.means - self.reach, clipped)
        return clipped, np.abs(clipped.T[self.folded] - self.means[self.folded, None]).T


@dataclass(frozen=True, eq=False)
class ClippedBasis:
    """Z = `line` of the clipped columns + the distances · `bends`.

    Joining the two would copy each block, which costs as much as clipping it.
    """

    features: Clipped
    line: Affine
    bends: Array

    def prepared(self, x: Array) -> tuple[Any, Array]:
        """A basis and a matrix for one block, with its features made once for several products."""
        clipped, distances = self.features.parts(x)
        return _Bent(self.line, self.bends, distances) if distances.size else self.line, clipped

    def columns(self, x: Array) -> Array:
        basis, clipped = self.prepared(x)
        return basis.columns(clipped)

    def raw(self, gamma: Array) -> Array:
        """The coefficients of 1 and of the `features` that give Zγ."""
        assert self.line.shift is not None
        line = self.line.transform @ gamma
        return np.concatenate(
            [[line[0] - self.line.shift @ line[1:]], line[1:], self.bends @ gamma]
        )


@dataclass(frozen=True, eq=False)
class _Bent:
    line: Affine
    bends: Array
    distances: Array

    def times(self, clipped: Array, theta: Array) -> Array:
        return self.line.times(clipped, theta) + np.dot(self.distances, self.bends @ theta)

    def cross(self, clipped: Array, v: Array) -> Array:
        return self.line.cross(clipped, v) + np.dot(v, self.distances) @ self.bends

    def columns(self, clipped: Array) -> Array:
        z = self.line.columns(clipped)
        z += np.dot(self.bends.T, self.distances.T)
        return z


def clipped_basis(design: Design, folded: ArrayLike = ()) -> ClippedBasis:
    """A constant, then orthonormal combinations of the `Clipped` columns."""
    features = Clipped(design.means, tuning.CLIP * design.sds, np.array(folded, dtype=np.intp))
    sds = np.where(design.sds > 1e-14 * np.abs(design.means), design.sds, np.inf)
    transform = np.diag(1 / np.concatenate([[1], sds, sds[features.folded]]))
    shift = np.append(design.means, np.zeros(len(features.folded)))
    sums = design.rows.sum(partial(_centred_gram, features, shift), design.x, design.weights)
    gram = transform @ sums @ transform / design.rows.n
    means = gram[0, 1:]
    covariance = gram[1:, 1:] - np.outer(means, means)
    # Clipping leaves a dummy on m of n rows about CLIP²·m/n of its variance.
    kept = covariance.diagonal() > min(tuning.CLIP**2 * tuning.SPREAD_ROWS / design.nobs, 0.5)
    kept[len(sds) :] = kept[features.folded]
    root = inverse_root(covariance[np.ix_(kept, kept)])[0].T
    centred = transform[:, 1:] - np.outer(transform[:, 0], means)
    whole = np.column_stack([transform[:, 0], centred[:, kept] @ root])
    return ClippedBasis(
        features, Affine(design.means, whole[: len(sds) + 1]), whole[len(sds) + 1 :]
    )


def in_basis(design: Design, basis: ClippedBasis) -> Design:
    """The regression of the same y on the `basis`. Its `to_beta` leaves out the bends."""
    transform = basis.line.transform
    return replace(
        design,
        matrix=design.x,
        basis=basis,
        affine=basis,
        to_beta=transform,
        magnitude=np.ones(transform.shape[1]),
        effects=None,
    ).stored_if_small()


def _centred_gram(features: Clipped, shift: Array, x: Array, weights: Array | None) -> Array:
    made = features(x)
    return gram_with_ones(by_column(np.subtract, made, shift, made), weights)
