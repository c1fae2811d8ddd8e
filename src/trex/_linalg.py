"""Small matrix routines, with one tolerance so that "singular" means the same everywhere."""

import numpy as np

from trex._typing import Array

# Eigenvalues of a correlation matrix below this are rounding error.
_SINGULAR = 1e-12
# NumPy runs at full speed along rows of at least so many entries.
_LONG_ROW = 8_192
# So many short rows are summed as one.
_JOINED = 128


def standard_errors(covariance: Array) -> Array:
    """The roots of the diagonal, with 1 for a variance of zero so that it can divide."""
    variances = np.diag(covariance)
    return np.sqrt(np.where(variances > 0, variances, 1.0))


def inverse_root(covariance: Array) -> tuple[Array, Array]:
    """R with R·covariance·R′ = I, and the directions, as columns, in which that is impossible.

    The rank is judged on correlations, so units do not matter.

    Examples
    --------
    >>> root, null = inverse_root(np.array([[4.0, 0.0], [0.0, 0.0]]))
    >>> np.abs(root), np.abs(null.T)
    (array([[0.5, 0. ]]), array([[0., 1.]]))
    """
    scale = standard_errors(covariance)
    values, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    positive = values > _SINGULAR * values.max(initial=1.0)
    return (vectors[:, positive] / np.sqrt(values[positive])).T / scale, vectors[:, ~positive]


def weighted_sum(values: Array, weights: Array | None) -> float:
    return float(values.sum() if weights is None else np.dot(values, weights))


def weighted_gram(columns: Array, weights: Array | None) -> Array:
    """Z′ diag(weights) Z from Z′, for weights that are not negative."""
    scaled = columns if weights is None else columns * np.sqrt(weights)
    # np.dot releases the GIL; the @ operator holds it when the result is small.
    return np.dot(scaled, scaled.T)


def column_sums(x: Array, weights: Array) -> Array:
    """x′·weights, without the copy that np.dot makes of a slice of a Fortran-ordered matrix."""
    return np.dot(weights, x) if x.flags.forc else np.einsum("i,ij->j", weights, x)


def column_means(x: Array) -> Array:
    """Sums down short rows are slow, so a C-ordered x is seen as fewer, longer ones."""
    n, q = x.shape
    count = n // _JOINED if x.flags.c_contiguous else 0
    head, tail = x[: count * _JOINED].reshape(count, _JOINED * q), x[count * _JOINED :]
    return ((np.ones(count) @ head).reshape(_JOINED, q).sum(axis=0) + tail.sum(axis=0)) / n


def by_column(operation: np.ufunc, x: Array, values: Array, out: Array | None = None) -> Array:
    """`operation(x, values)` for one value a column.

    Broadcasting along short rows is slow, so a C-ordered x is seen as fewer, longer ones.
    """
    out = np.empty_like(x, dtype=float) if out is None else out
    joined = _LONG_ROW // max(x.shape[1], 1) + 1
    whole = len(x) // joined * joined * (x.flags.c_contiguous and x.size > 0)
    if whole:
        shape = -1, joined * x.shape[1]
        operation(x[:whole].reshape(shape), np.tile(values, joined), out=out[:whole].reshape(shape))
    operation(x[whole:], values, out=out[whole:])
    return out
