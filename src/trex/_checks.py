"""Checks of arguments, and the warning of a failed search, in the same words everywhere."""

import inspect
import math
import reprlib
import warnings
from collections.abc import Sequence
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np

from trex._typing import Array, Index


def require_positive(name: str, value: object) -> None:
    if not (_is_number(value) and 0 < value < math.inf):  # type: ignore[operator]
        raise ValueError(f"{name}={value!r} is not valid; give a positive number.")


def require_level(name: str, value: object) -> None:
    if not (_is_number(value) and 0 < value < 1):  # type: ignore[operator]
        raise ValueError(f"{name}={value!r} is not valid; give a number strictly between 0 and 1.")


def require_count(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    if not (_is_number(value) and isinstance(value, Integral) and least <= int(value) <= most):
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise ValueError(f"{name}={value!r} is not valid; give a whole number {span}.")


def require_choice(name: str, value: object, choices: Sequence[object], other: str = "") -> None:
    """`other` describes any valid values that cannot be listed."""
    if not (isinstance(value, str | Real | np.bool_ | None) and value in choices):
        valid = ", ".join(map(repr, choices)) + (f", or {other}" if other else "")
        raise ValueError(f"{name}={value!r} is not valid; choose from {valid}.")


def as_floats(name: str, values: Any) -> Array:
    """A non-empty float64 copy, in which every kind of missing value is NaN."""
    import pandas as pd

    try:
        if isinstance(values, pd.DataFrame) and all(d.kind in "biuf" for d in values.dtypes):
            values = values.to_numpy(float, na_value=np.nan)  # mixed columns would become objects
        elif np.ma.isMaskedArray(values):
            values = np.where(np.ma.getmaskarray(values), np.nan, values)
        raw = np.asarray(values)
        if raw.dtype.kind in "OSU" and values is not None:
            raw = np.where(pd.isna(raw), np.nan, raw.astype(object)).astype(float)
        floats = raw.astype(float, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from None
    if floats.size == 0:
        raise ValueError(f"{name} is empty; pass at least one value.")
    return floats


def column_labels(table: Any) -> tuple[str, ...] | None:
    """The names in a pandas, Polars or Arrow table. The default 0, 1, ... names nothing."""
    labels = getattr(
        table, "column_names" if hasattr(type(table), "column_names") else "columns", ()
    )
    return None if list(labels) == list(range(len(labels))) else tuple(map(str, labels))


def row_labels(values: Any, default: bool = True) -> Any:
    """The index of a pandas object, or else None. Without `default`, 0, 1, ... is None too."""
    import pandas as pd

    if not isinstance(values, pd.Series | pd.DataFrame):
        return None
    return values.index if default or not _is_default(values.index) else None


def _is_default(index: Any) -> bool:
    import pandas as pd

    return index.equals(pd.RangeIndex(len(index)))


def matching(name: str, labels: Any, wanted: Any) -> Index | slice:
    """The positions that put `labels` in the order of `wanted`. If either is None, no change."""
    import pandas as pd

    if labels is None or wanted is None or labels is wanted:
        return slice(None)
    have, want = pd.Index(labels), pd.Index(wanted)
    if have.equals(want):
        return slice(None)
    if have.is_unique and want.is_unique and len(have) == len(want):
        positions = have.get_indexer(want)
        if (positions >= 0).all():
            return positions
    raise ValueError(
        f"{name} has the labels {reprlib.repr(have.tolist())}, which do not match "
        f"{reprlib.repr(want.tolist())} one to one. Use the same labels, or pass an array to "
        "match by position."
    )


def aligned(name: str, values: Any, index: Any) -> Any:
    """`values`, with the rows of a pandas object put in the order of `index`, if there is one."""
    labels = row_labels(values)
    return values if labels is None else values.iloc[matching(name, labels, index)]


def beside(index: Any, name: str, values: Any) -> Any:
    """`values`, in the order of the rows of an X with this `index`, if both have labels."""
    if index is None or not _is_default(index):
        return aligned(name, values, index)
    # X's default index may be its rows' labels, or what was left when they were stripped.
    own = row_labels(values, default=False)
    if own is not None and len(own) == len(index) and own.is_unique and own.isin(index).all():
        raise ambiguous_order(name)
    return values


def ambiguous_order(name: str) -> ValueError:
    return ValueError(
        f"{name} has the labels of X's rows in another order. Pass .to_numpy() to match them by "
        "position, or .loc[X.index] to match them by label."
    )


def warn_unconverged(message: str) -> None:
    """Warn at the line of the user's code that asked for the fit."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "trex":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, _convergence_warning(), stacklevel=level)


@cache
def _convergence_warning() -> type[Warning]:
    """A filter on either base catches it. Made on first use, as scikit-learn is slow to import."""
    from sklearn.exceptions import ConvergenceWarning

    return type("ConvergenceWarning", (ConvergenceWarning, RuntimeWarning), {})


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
