"""What the estimators check in their inputs that scikit-learn would let through."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from trex.rows import is_dask


def unmasked(name: str, values: Any) -> Any:
    """Refuse dates, and put NaN for masked entries. scikit-learn would read both as numbers."""
    if isinstance(values, pd.DataFrame):
        kinds = values.dtypes.items()
        dates = [c for c, kind in kinds if kind.kind in "mM" or isinstance(kind, pd.PeriodDtype)]
    elif not isinstance(values, np.ndarray) and nw.dependencies.is_into_dataframe(values):
        schema = nw.from_native(values, eager_only=True).schema
        dates = [column for column, kind in schema.items() if kind.is_temporal()]
    else:
        dates = [name] * (getattr(getattr(values, "dtype", None), "kind", "") in ("m", "M"))
    if dates:
        raise ValueError(
            f"{name} has dates or durations in {dates}. Convert them to numbers, such as days."
        )
    return values.map_blocks(_filled) if is_dask(values) else _filled(values)


def _filled(values: Any) -> Any:
    return np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else values
