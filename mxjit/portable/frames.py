"""The columns of a DataFrame."""

from typing import Any

import numpy as np

from mxjit.ir.types import Array


def typed_values(series: Any) -> Array | None:
    """A Series of numbers, durations in seconds, or dates in UTC. None for one that is read as text."""
    import pandas as pd

    kind = series.dtype.kind
    if kind == "M":
        return np.asarray(pd.to_datetime(series, utc=True).dt.tz_localize(None).to_numpy())
    if kind == "m":
        return np.asarray(series.dt.total_seconds().to_numpy(np.float64, na_value=np.nan))
    if kind not in "fiub" or has_long_integers(series):
        return None
    if isinstance(series.dtype, np.dtype) or not series.hasnans:
        return np.asarray(series.to_numpy(getattr(series.dtype, "numpy_dtype", None)))
    return None if kind == "b" else np.asarray(series.to_numpy(np.float64, na_value=np.nan))


def has_long_integers(values: Any) -> bool:
    """Past 2⁵³ a float loses digits, so such a column is kept as text."""
    if values.dtype.kind not in "iu":
        return False
    present = values.dropna() if hasattr(values, "dropna") else values
    return len(present) > 0 and max(int(present.max()), -int(present.min())) >= 2**53


def text_of(cell: object) -> str:
    """Bytes that are no text are spelt in hexadecimal, which keeps different ones apart."""
    if not isinstance(cell, bytes):
        return str(cell)
    text = cell.decode(errors="surrogateescape")
    return text if text.isprintable() else f"\\x{cell.hex()}"
