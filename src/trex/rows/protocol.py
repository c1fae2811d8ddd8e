"""What the estimators ask of the place where the rows are kept."""

from collections.abc import Callable
from typing import Any, Protocol

from trex._typing import Array, Column, Index


class Rows(Protocol):
    """Runs a function on each block of rows.

    The function receives the same rows of each column as NumPy arrays. A column may be None,
    which is passed on as it is.
    """

    @property
    def n(self) -> int:
        """The number of rows."""

    def halved(self) -> "Rows":
        """The same rows in blocks of half the length, for a pass that makes many copies of each."""

    def align(self, array: Column) -> Column:
        """An array of n rows, held in the way that the other methods expect."""

    def sum(self, function: Callable[..., Any], *columns: Column, least: int = 1) -> Any:
        """Add the blocks' results in row order, with `add`.

        `least` asks for blocks of about so many rows or more, where each result is large.
        """

    def map(self, function: Callable[..., Array], *columns: Column) -> Column:
        """A new column, one number a row, kept where the rows are."""

    def take(self, column: Column, index: Index) -> Array:
        """The rows at increasing positions, in memory."""

    def positions(self) -> Column:
        """The column 0, 1, …, n − 1."""


def add(left: Any, right: Any) -> Any:
    """Tuples and dicts add entry by entry; numbers and arrays add; lists join."""
    if isinstance(left, tuple):
        return tuple(map(add, left, right))
    if isinstance(left, dict):
        return {key: add(value, right[key]) for key, value in left.items()}
    return left + right
