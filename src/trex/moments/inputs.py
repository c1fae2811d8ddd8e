"""Starting values, bounds and the output of a user's function, each checked once."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from trex._checks import aligned, as_floats, column_labels, matching, row_labels
from trex._typing import Array
from trex.inference.options import Cluster, Vcov

Start: TypeAlias = Mapping[str, float] | pd.Series | ArrayLike
Interval: TypeAlias = tuple[float | None, float | None]
Bounds: TypeAlias = Mapping[str, Interval] | Sequence[Interval] | None

_FEWEST_ROWS = 10  # a shorter vector is more likely the mean moments than a sample


class NotFiniteError(ValueError):
    """NaN or infinity where a number is needed."""


@dataclass(frozen=True)
class Parameters:
    """The names of the k parameters, where the search starts, and the box that confines it."""

    names: tuple[str, ...]
    start: Array
    lower: Array
    upper: Array

    def describe(self, theta: Array) -> str:
        """A value of θ as it appears in error messages."""
        pairs = (f"{name}={value:.6g}" for name, value in zip(self.names, theta, strict=True))
        return f"({', '.join(pairs)})"

    def at_bounds(self, theta: Array, widths: Array) -> tuple[str, ...]:
        """The parameters that lie on a bound, to a thousandth of their `widths`."""
        room = np.minimum(theta - self.lower, self.upper - theta) / widths
        return tuple(name for name, gap in zip(self.names, room, strict=True) if gap < 1e-3)


def read_parameters(start: Start, bounds: Bounds) -> Parameters:
    """Validate `start` and `bounds`. Unnamed parameters are called theta0, theta1, ..."""
    labelled = dict(start.items()) if isinstance(start, Mapping | pd.Series) else None
    try:
        values = np.atleast_1d(as_floats("start", list(labelled.values()) if labelled else start))
        if values.ndim != 1 or not np.isfinite(values).all():
            raise ValueError("not a finite vector")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"start={start!r} must be a vector of finite numbers, or a dict of them by name."
        ) from error
    names = tuple(map(str, labelled or (f"theta{j}" for j in range(len(values)))))
    if len(set(names)) < len(start if labelled else names):  # type: ignore[arg-type]
        raise ValueError(f"start={start!r} repeats a name; give each parameter its own.")
    parameters = Parameters(names, values, *_read_bounds(bounds, names))
    if np.any((values < parameters.lower) | (values > parameters.upper)):
        raise ValueError(f"start {parameters.describe(values)} must lie within bounds={bounds!r}.")
    return parameters


def _read_bounds(bounds: Bounds, names: tuple[str, ...]) -> tuple[Array, Array]:
    pairs: Any = {} if bounds is None else bounds
    if (labels := row_labels(pairs, default=False)) is not None:
        pairs = dict(zip(labels, pairs.to_numpy(), strict=True))
    elif isinstance(pairs, pd.DataFrame):
        pairs = pairs.to_numpy()
    if isinstance(pairs, Mapping):
        pairs = {str(name): pair for name, pair in pairs.items()}
        if unknown := [name for name in pairs if name not in names]:
            raise ValueError(f"bounds names {unknown}, but the parameters are {list(names)}.")
        pairs = [pairs.get(name, (None, None)) for name in names]
    try:
        lower = np.array([-np.inf if low is None else low for low, _ in pairs], dtype=float)
        upper = np.array([np.inf if high is None else high for _, high in pairs], dtype=float)
        if lower.shape != (len(names),) or not np.all(lower < upper):
            raise ValueError("wrong number or order")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"bounds={bounds!r} must give a pair (low, high) with low < high for each of "
            f"{list(names)}, in a list or a dict. None leaves a side open."
        ) from error
    return lower, upper


def as_rows(value: Any, source: str) -> Array:
    """Copy `value` into a finite (n, q) array. `source` says where it came from."""
    rows = as_floats(source, value)
    shape = rows.shape
    rows = rows[:, None] if rows.ndim == 1 else rows
    if rows.ndim != 2 or len(rows) < max(_FEWEST_ROWS, rows.shape[1] + 1):
        raise ValueError(
            f"{source} has shape {shape}, but needs one row for each observation: at least "
            f"{_FEWEST_ROWS}, and more than it has columns. Give the rows themselves, not their "
            "mean or their transpose."
        )
    if not np.isfinite(rows).all():
        row, column = np.argwhere(~np.isfinite(rows))[0]
        raise NotFiniteError(
            f"{source} has NaN or infinite values, first {rows[row, column]} in row {row}, "
            f"column {column}. Drop incomplete rows, and use bounds to keep the parameters "
            "where the model is defined."
        )
    return rows


def column_names(value: Any, count: int) -> tuple[str, ...]:
    """The columns of a data frame, or else moment0, moment1, ..."""
    return column_labels(value) or tuple(f"moment{j}" for j in range(count))


def aligned_clusters(vcov: Vcov, index: Any) -> Vcov:
    """`vcov`, with any Series of cluster ids in the order of the rows labelled `index`."""
    if not isinstance(vcov, Cluster):
        return vcov
    ordered = copy(vcov)
    groups = tuple(aligned("The cluster", group, index) for group in vcov.groups)
    object.__setattr__(ordered, "groups", groups)
    return ordered


class RowFunction:
    """A user's function of θ, whose output must stay finite and keep its first shape.

    Labelled rows and columns are put in the order of `index` and `columns`, which the first
    output sets.
    """

    def __init__(self, function: Callable[..., Any], argument: str, parameters: Parameters) -> None:
        if not callable(function):
            raise TypeError(
                f"{argument} must be a function of the parameters, not a {type(function).__name__}."
            )
        self._function, self._argument, self._parameters = function, argument, parameters
        self.shape: tuple[int, ...] = ()
        self.columns: tuple[str, ...] | None = None
        self.index: Any = None

    def __call__(self, theta: Array, *arguments: Any) -> Array:
        return self._checked(self._evaluate(theta, *arguments), theta)

    def summary(self, sums: Callable[[Array], Array], theta: Array, *arguments: Any) -> Array:
        """`sums` of the rows. A plain array is read once, since finite sums vouch for it."""
        value = self._evaluate(theta, *arguments)
        plain = type(value) is np.ndarray and value.dtype == float
        with np.errstate(all="ignore"):
            if plain and self.shape in (value.shape, (*value.shape, 1)):
                total = sums(value.reshape(self.shape))
                if np.isfinite(total).all():
                    return total
            return sums(self._checked(value, theta))

    def _evaluate(self, theta: Array, *arguments: Any) -> Any:
        # The checks name the parameter value, which NumPy's own warning would not.
        with np.errstate(all="ignore"):
            return self._function(theta.copy(), *arguments)

    def _checked(self, value: Any, theta: Array) -> Array:
        source = f"The output of {self._argument} at {self._parameters.describe(theta)}"
        rows, columns, index = as_rows(value, source), column_labels(value), row_labels(value)
        if not self.shape:
            self.shape, self.columns, self.index = rows.shape, columns, index
        if rows.shape != self.shape:
            raise ValueError(
                f"{source} has shape {rows.shape}, but had shape {self.shape} at the start. "
                "Return the same rows and columns for every value of the parameters."
            )
        return rows[matching(source, index, self.index)][:, matching(source, columns, self.columns)]
