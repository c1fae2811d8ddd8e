"""Row blocks of Dask arrays. The rows stay on the workers, and only the sums travel."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import dask
import dask.array as da
import numpy as np

from trex._typing import Array, Column, Index
from trex.rows.memory import MemoryRows
from trex.rows.protocol import add

_FAN_IN = 8
# Dask's workers hand freed memory straight back, and large arrays cost least to get again.
_LONGER_BLOCKS = 3


@dataclass(frozen=True)
class DaskRows:
    """Rows in `chunks`, each of which a worker walks `block` rows at a time."""

    chunks: tuple[int, ...]
    block: int

    @classmethod
    def like(cls, matrix: Column) -> "DaskRows":
        return cls(
            tuple(filter(None, matrix.chunks[0])), _LONGER_BLOCKS * MemoryRows.like(matrix).block
        )

    @property
    def n(self) -> int:
        return sum(self.chunks)

    def halved(self) -> "DaskRows":
        return replace(self, block=self.block // 2)

    def align(self, array: Column) -> Column:
        array = self._rechunked(array)
        # A vector is read in most passes, and takes no more room than the residuals.
        return array.persist(optimize_graph=False) if array.ndim == 1 else array

    def sum(self, function: Callable[..., Any], *columns: Column, least: int = 1) -> Any:
        parts = self._each_chunk(partial(_sum_chunk, function, self.block, least), columns)
        while len(parts) > 1:
            groups = (parts[start : start + _FAN_IN] for start in range(0, len(parts), _FAN_IN))
            parts = [dask.delayed(reduce)(add, group) for group in groups]
        return parts[0].compute()

    def map(self, function: Callable[..., Array], *columns: Column) -> Column:
        parts = self._each_chunk(partial(_map_chunk, function, self.block), columns)
        pieces = zip(parts, self.chunks, strict=True)
        column = da.concatenate([da.from_delayed(part, (n,), float) for part, n in pieces])
        # Fusing tasks here but not in `sum` would give the scheduler two recipes for one key.
        return column.persist(optimize_graph=False)

    def take(self, column: Column, index: Index) -> Array:
        starts = np.cumsum((0, *self.chunks))
        cuts = index.searchsorted(starts)
        parts = [
            dask.delayed(np.take)(chunk, index[cuts[j] : cuts[j + 1]] - starts[j], axis=0)
            for j, chunk in enumerate(self._chunks_of(column))
        ]
        return np.concatenate(dask.compute(*parts))

    def positions(self) -> Column:
        return da.arange(self.n, chunks=(self.chunks,))

    def _rechunked(self, array: Column) -> Column:
        array = array if isinstance(array, da.Array) else da.from_array(np.asarray(array))
        return array.rechunk((self.chunks, *array.shape[1:]))

    def _each_chunk(self, task: Callable[..., Any], columns: tuple[Column, ...]) -> list[Any]:
        run = dask.delayed(task, traverse=False)
        return [run(*chunk) for chunk in zip(*map(self._chunks_of, columns), strict=True)]

    def _chunks_of(self, column: Column) -> list[Any]:
        if column is None:
            return [None] * len(self.chunks)
        return list(self._rechunked(column).to_delayed(optimize_graph=False).ravel())


def _sum_chunk(function: Callable[..., Any], block: int, least: int, *columns: Array) -> Any:
    return MemoryRows(len(columns[0]), block, threaded=False).sum(function, *columns, least=least)


def _map_chunk(function: Callable[..., Array], block: int, *columns: Array) -> Array:
    return MemoryRows(len(columns[0]), block, threaded=False).map(function, *columns)
