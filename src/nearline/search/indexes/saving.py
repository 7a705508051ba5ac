"""Dense rows as a model file holds them: an array, or for rows that are stored as bits, those bits."""

from typing import Any

import numpy as np

from nearline.runtime.arrays import rounded_up
from nearline.runtime.errors import ModelFileError
from nearline.runtime.saved import Fields, saved_array
from nearline.search.engines.storage import DenseOrSparse, PackedBits
from nearline.search.metrics.protocol import Metric


def saved_dense_rows(rows: DenseOrSparse) -> Any:
    """The field `rows` of a model's state, for what an index's `saved_rows` gave."""
    if isinstance(rows, PackedBits):
        return {"bits": rows.words, "like": np.empty(0, rows.dtype)}
    return rows


def restored_dense_rows(state: Fields, columns: int, metric: Metric) -> DenseOrSparse:
    """The checked inverse of `saved_dense_rows`, whose result is `state["rows"]`."""
    parts = state["rows"]
    if not isinstance(parts, dict):
        return saved_array(state, "rows", (None, columns), "bfiu")
    words = saved_array(parts, "bits", (None, rounded_up(columns, 64) // 8), "u")
    if words.itemsize != 1 or metric.traits.bit_divisor is None:
        raise ModelFileError("the rows are bits, which does not fit the rest of the model")
    padding = np.packbits(np.arange(8 * words.shape[1]) >= columns)
    if (words[:, -8:] & padding[-8:]).any():
        raise ModelFileError("the rows have bits beyond their columns")
    return PackedBits(words, columns, saved_array(parts, "like", (0,), "bfiu").dtype)
