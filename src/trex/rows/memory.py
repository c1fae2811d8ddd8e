"""Row blocks of arrays and memory maps, small enough for the cache and run on threads."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from trex._typing import Array, Column, Index
from trex.rows.protocol import add
from trex.rows.threads import threaded_sum

_BLOCK_ENTRIES = 500_000
_FEWEST_ROWS, _MOST_ROWS = 2_048, 65_536

# glibc keeps freed memory only up to twice the largest array that it has seen freed. Without this
# one, each block's temporaries would go back to the system and be faulted in again.
np.empty(4_000_000)


@dataclass(frozen=True)
class MemoryRows:
    """`n` rows, walked `block` at a time."""

    n: int
    block: int = _MOST_ROWS
    threaded: bool = True

    @classmethod
    def like(cls, matrix: Column) -> "MemoryRows":
        n, p = matrix.shape
        return cls(n, min(max(_BLOCK_ENTRIES // (p + 1), _FEWEST_ROWS), _MOST_ROWS))

    def halved(self) -> "MemoryRows":
        return replace(self, block=self.block // 2)

    def align(self, array: Column) -> Array:
        return np.asarray(array)

    def sum(self, function: Callable[..., Any], *columns: Column, least: int = 1) -> Any:
        block = self._block(columns, least)
        if self.n <= block:
            return function(*columns)
        return self._run(lambda part: function(*_cut(columns, part)), block)

    def map(self, function: Callable[..., Array], *columns: Column) -> Array:
        block = self._block(columns)
        if self.n <= block:
            return function(*columns)
        result = np.empty(self.n)

        def fill(part: slice) -> int:
            result[part] = function(*_cut(columns, part))
            return 0

        self._run(fill, block)
        return result

    def take(self, column: Column, index: Index) -> Array:
        return np.asarray(column[index])

    def positions(self) -> Index:
        return np.arange(self.n)

    def _block(self, columns: tuple[Column, ...], least: int = 1) -> int:
        # Vectors alone fit in the cache in longer blocks, which cost fewer Python calls.
        return max(self.block if columns[0].ndim == 2 else 2 * _MOST_ROWS, least)

    def _run(self, task: Callable[[slice], Any], block: int) -> Any:
        # An even number of equal blocks keeps two threads busy to the end.
        block = math.ceil(self.n / (2 * math.ceil(self.n / (2 * block))))
        parts = [slice(start, start + block) for start in range(0, self.n, block)]
        if not self.threaded:
            return reduce(add, map(task, parts))
        return threaded_sum(task, parts)


def _cut(columns: tuple[Column, ...], part: slice) -> list[Array | None]:
    return [None if column is None else np.asarray(column[part]) for column in columns]
