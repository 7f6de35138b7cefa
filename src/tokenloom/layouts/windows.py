"""Rows that each hold one window of one document."""

import numpy as np

from tokenloom.errors import TokenloomError, check_at_least
from tokenloom.kernels.loader import Kernel
from tokenloom.layouts.spans import each_between, empty_spans
from tokenloom.ragged import Array

_count_windows = Kernel("windows.count_windows")
_window_spans = Kernel("windows.window_spans")


def window_size(length: int, overlap: int, specials: int) -> int:
    """How many of a text's tokens fit in a row beside its special tokens."""
    check_at_least("length", length, specials + 1)
    check_at_least("overlap", overlap, 0)
    if overlap >= length - specials:
        raise TokenloomError(
            f"The overlap is {overlap}, and a window of length {length} holds {length - specials} tokens of text. "
            "Make the overlap smaller than that."
        )
    return length - specials


class WindowLayout:
    """Windows start `size - overlap` apart, and the last is not moved back to fill it.

    `trim` counts the tokens to leave out at each document's start and end. A span starts at `column`.
    """

    def __init__(
        self,
        lengths: Array,
        size: int,
        overlap: int = 0,
        *,
        truncate: bool = False,
        keep_empty: bool = True,
        trim: tuple[int, int] = (0, 0),
        column: int = 0,
    ) -> None:
        self._lengths, self._shape = lengths, (*trim, size, size - overlap, column)
        self.firsts = np.empty(len(lengths) + 1, np.int64)
        self.rows = _count_windows(lengths, sum(trim), size, size - overlap, truncate, keep_empty, self.firsts)

    def spans(self, rows: Array, key: int = 0) -> Array:
        spans = empty_spans(len(rows))
        _window_spans(self._lengths, self.firsts, *self._shape, rows, spans)
        return spans

    def rows_with(self, documents: Array, starts: Array, stops: Array, key: int = 0) -> tuple[Array, Array]:
        (before, _, size, step, _), firsts = self._shape, self.firsts[documents]
        lows, highs = np.maximum((starts - before - size) // step + 1, 0), (stops - before - 1) // step + 1
        return each_between(firsts + lows, np.minimum(firsts + highs, self.firsts[documents + 1]))
