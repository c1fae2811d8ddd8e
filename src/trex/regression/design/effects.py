"""Absorbed fixed effects: weighted least squares on their dummies, which are never formed."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from trex._checks import warn_unconverged
from trex._linalg import inverse_root
from trex._typing import Array
from trex.inference.moments import count_levels
from trex.inference.options import Groups
from trex.rows.threads import threaded_sum

# The relative accuracy of a projection that needs an iterative solve.
TOLERANCE = 1e-11
# The other effects are solved directly if they have at most so many levels, and if their table
# against the largest effect has at most so many cells for each row.
_DIRECT_LEVELS, _DIRECT_CELLS = 1_000, 8
_MAX_ITER = 10_000
_THREADED_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class Effects:
    """The groupings of the rows, in the order in which they were typed."""

    groups: tuple[Groups, ...]

    @property
    def size(self) -> int:
        """The number of parameters, if the groupings connect all of the rows."""
        return count_levels(self.groups)

    @cached_property
    def largest(self) -> Groups:
        return max(self.groups, key=lambda group: group.count)

    @cached_property
    def cells(self) -> tuple[Groups, Any]:
        """The combinations of levels that occur, and each one's codes, shape (cells, effects)."""
        import pandas as pd

        codes = np.zeros(len(self.largest.codes), dtype=np.intp)
        for group in self.groups:
            codes, found = pd.factorize(codes * group.count + group.codes)
        levels = np.empty((len(self.groups), len(found)), dtype=np.uint32)
        levels[:, codes] = [group.codes for group in self.groups]
        return Groups("cells", codes, len(found)), levels.T

    def leverage(self, weights: Array | None) -> Array:
        """The dummies' hat values: exact for one effect, and for a balanced panel."""
        shares = sum(1 / totals(group, weights)[group.codes] for group in self.groups)
        n = len(self.largest.codes)
        overlap = (len(self.groups) - 1) / (n if weights is None else weights.sum())
        return np.minimum((shares - overlap) * (1 if weights is None else weights), 1)

    def projector(self, weights: Array | None, tolerance: float = TOLERANCE) -> "Projector":
        levels = sum(group.count for group in self.groups) - self.largest.count
        cells = _DIRECT_CELLS * len(self.largest.codes) + 100_000
        if levels <= _DIRECT_LEVELS and levels * self.largest.count <= cells:
            return _Direct(self, weights)
        return _Iterative(self, weights, tolerance)


def totals(group: Groups, weights: Array | None) -> Array:
    """Each level's weight, kept positive so that it can divide."""
    return np.maximum(np.bincount(group.codes, weights, group.count), 1e-300)


@dataclass(eq=False)
class Projector(ABC):
    """Weighted least squares on the dummies. It `is_direct` if many columns cost little."""

    effects: Effects
    weights: Array | None
    is_direct = True

    @abstractmethod
    def coefficients(self, columns: Array) -> list[Array]:
        """For columns of shape (m, n), each effect's coefficients, of shape (m, levels)."""

    def residuals(self, columns: Array) -> Array:
        """The columns, shape (m, n), less their fitted values."""
        rest, found = np.empty(np.shape(columns)), self.coefficients(columns)

        def subtract(j: int) -> None:
            rest[j] = columns[j]
            for group, values in zip(self.effects.groups, found, strict=True):
                rest[j] -= values[j].take(group.codes)

        _each(subtract, rest.shape)
        return rest

    def _sums(self, columns: Array, *groups: Groups) -> list[Array]:
        def sums(j: int) -> list[Array]:
            column = columns[j] if self.weights is None else columns[j] * self.weights
            return [np.bincount(group.codes, column, group.count) for group in groups]

        return [np.array(each) for each in zip(*_each(sums, columns.shape), strict=True)]


def _each(task: Callable[[int], Any], shape: tuple[int, ...]) -> list[Any]:
    """The task for each column, on threads if the columns are long."""
    if shape[1] < _THREADED_ROWS:
        return list(map(task, range(shape[0])))
    return threaded_sum(lambda j: [task(j)], range(shape[0]))


class _Direct(Projector):
    """Eliminates the largest effect, whose block is diagonal, and factors what is left."""

    def __init__(self, effects: Effects, weights: Array | None) -> None:
        super().__init__(effects, weights)
        largest = effects.largest
        self._others = [group for group in effects.groups if group is not largest]
        self._totals = totals(largest, weights)
        if not self._others:
            return
        self._shared = np.hstack([self._table(largest, other) for other in self._others])
        gram = np.block([[self._table(a, b) for b in self._others] for a in self._others])
        scale = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
        left = gram - (self._shared.T / self._totals) @ self._shared
        # A level that the largest effect spans is left with nothing but rounding error.
        free = left.diagonal() > 1e-11 * scale**2
        self._root = inverse_root(left * np.outer(free, free))[0]

    def coefficients(self, columns: Array) -> list[Array]:
        groups = [self.effects.largest, *self._others]
        first, *rest = self._sums(columns, *groups)
        if rest:
            others = (
                (np.hstack(rest) - first / self._totals @ self._shared) @ self._root.T @ self._root
            )
            first -= others @ self._shared.T
            rest = np.split(others, np.cumsum([g.count for g in self._others])[:-1], axis=1)
        found = dict(zip(groups, [first / self._totals, *rest], strict=True))
        return [found[group] for group in self.effects.groups]

    def _table(self, a: Groups, b: Groups) -> Array:
        cells = a.codes.astype(np.intp, copy=False) * b.count + b.codes
        return (
            np.bincount(cells, self.weights, a.count * b.count).reshape(a.count, -1).astype(float)
        )


class _Iterative(Projector):
    """The preconditioned solver of `within`, which copes with sparsely connected effects."""

    is_direct = False

    def __init__(self, effects: Effects, weights: Array | None, tolerance: float) -> None:
        import within

        super().__init__(effects, weights)
        # Rows that share all of their levels act as one, and a worker seldom changes firm.
        self._cells, levels = effects.cells
        self._totals = totals(self._cells, weights)
        self._solver = within.Solver(levels, np.where(self._totals > 1e-300, self._totals, 0))
        self._options = within.LsmrOptions(tol=tolerance, maxiter=_MAX_ITER)

    def coefficients(self, columns: Array) -> list[Array]:
        means = self._sums(columns, self._cells)[0] / self._totals
        found: Any = self._solver.solve_batch(means.T, self._options)
        if not all(found.converged):
            warn_unconverged(f"Absorbing the effects did not converge in {_MAX_ITER:,} steps.")
        ends = np.cumsum([group.count for group in self.effects.groups])
        return np.split(found.x.T, ends[:-1], axis=1)
