"""Windows into batches of similar length, and their results back into records."""

from collections.abc import Iterator

import numpy as np

from tokenloom.ragged import Array

FOLDS = ("mean", "max")
# A batch ends before a row this much shorter than its first, since padding costs as much as text.
_LEAST_FILL = 0.8


def batches_by_length(lengths: Array, tokens: int, *, padded: bool) -> Iterator[Array]:
    """The rows of each batch, which holds about `tokens`. The longest come first, so that threads finish together."""
    order = np.argsort(-lengths, kind="stable")
    falling, start = -lengths[order], 0
    while start < len(order):
        width = -falling[start]
        similar = falling.searchsorted(-width * (_LEAST_FILL if padded else 1), "right")
        # A small batch wastes more on reading the weights than a fuller one does on padding.
        stop = min(start + max(1, tokens // width), max(similar, start + padded * (tokens // 4 // width)))
        yield order[start:stop]
        start = stop


def fold(outputs: Array, records: Array, owned: Array, how: str) -> Array:
    """A row for each record, from a row for each window. `owned` counts the tokens that each window owns."""
    firsts = np.flatnonzero(np.diff(records, prepend=-1))
    if len(firsts) == len(records):
        return outputs
    if how == "max":
        return np.maximum.reduceat(outputs, firsts)
    weights = np.maximum(owned, 1)[:, None].astype(np.float64)
    return np.asarray(np.add.reduceat(outputs * weights, firsts) / np.add.reduceat(weights, firsts), outputs.dtype)
