"""Rows of several whole documents."""

from functools import cached_property

import numpy as np

from tokenloom.kernels import tables
from tokenloom.kernels.loader import Kernel
from tokenloom.layouts.spans import make_spans, merge_spans
from tokenloom.layouts.windows import WindowLayout
from tokenloom.ragged import Array, Ragged, count_within

_pack = Kernel("packing.pack")


def best_fit(lengths: Array, width: int) -> Ragged:
    """The items of each row. Lengths run from 0, which is left out, to `width`.

    Looking ahead closes rows exactly where lengths are many and close together, and can lose where they
    are few. So it is tried with and without, and the fewer rows win.
    """
    lengths = np.ascontiguousarray(lengths, np.int64)
    if len(lengths) and not 0 <= lengths.min() <= lengths.max() <= width:
        raise ValueError(f"Lengths must run from 0 to {width}.")

    def attempt(look_ahead: bool) -> Ragged:
        queue, order, ends = (np.zeros(len(lengths) + extra, np.int64) for extra in (0, 0, 1))
        stock, shorter = np.zeros((2, width + 2), np.int64)
        rows = _pack(lengths, width, look_ahead, stock, shorter, queue, order, ends[1:])
        return Ragged(order[: ends[rows]], ends[: rows + 1].copy())

    return min(attempt(False), attempt(True), key=len)


class PackLayout:
    """A document longer than a row first fills rows of its own, and its remainder is packed with the rest."""

    def __init__(self, lengths: Array, seq_len: int) -> None:
        self._remainders = lengths % seq_len
        self._filled = lengths - self._remainders
        self._full = WindowLayout(self._filled, seq_len, keep_empty=False)
        self._packed = best_fit(self._remainders, seq_len)
        self.rows = self._full.rows + len(self._packed)

    def spans(self, rows: Array, key: int = 0) -> Array:
        is_full = rows < self._full.rows
        full = self._full.spans(rows[is_full])
        full[:, tables.ROW] = np.flatnonzero(is_full)
        packed = rows[~is_full] - self._full.rows
        firsts = self._packed.offsets[packed]
        counts = self._packed.offsets[packed + 1] - firsts
        documents = self._packed.values[np.repeat(firsts, counts) + count_within(counts)]
        places = np.repeat(np.flatnonzero(~is_full), counts)
        return merge_spans([full, make_spans(places, documents, self._filled[documents], self._remainders[documents])])

    @cached_property
    def _row_of(self) -> Array:
        """The row of each document's remainder, or -1."""
        rows = np.full(len(self._remainders), -1)
        rows[self._packed.values] = self._full.rows + np.repeat(np.arange(len(self._packed)), self._packed.lengths)
        return rows

    def rows_with(self, documents: Array, starts: Array, stops: Array, key: int = 0) -> tuple[Array, Array]:
        hits, rows = self._full.rows_with(documents, starts, stops)
        packed = np.flatnonzero((stops > self._filled[documents]) & (self._row_of[documents] >= 0))
        return np.append(hits, packed), np.append(rows, self._row_of[documents[packed]])
