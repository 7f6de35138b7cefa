"""A span: a stretch of one document, and where it lies in a batch."""

from typing import Protocol

import numpy as np

from tokenloom.kernels import tables
from tokenloom.ragged import Array, count_within

# Of a span's tokens, those from `owned_start` up to `owned_stop` belong to this row and no other.
FIELDS = ("row", "column", "corpus", "document", "start", "length", "owned_start", "owned_stop")
SPAN = np.dtype([(name, np.int64) for name in FIELDS])


def empty_spans(count: int) -> Array:
    """Inside the package, spans are the rows of an int64 table, with the columns that `tables` names."""
    return np.empty((count, tables.SPAN_ITEMS), np.int64)


def make_spans(rows: Array, documents: Array, starts: Array | int, lengths: Array) -> Array:
    """Spans laid side by side within each row. `rows` must not fall."""
    spans = empty_spans(len(rows))
    before = np.cumsum(lengths) - lengths
    columns = rows, before - before[rows.searchsorted(rows)], 0, documents, starts, lengths, 0, lengths
    for index, column in enumerate(columns):
        spans[:, index] = column
    return spans


def named(spans: Array) -> "np.recarray[tuple[int], np.dtype[np.record]]":
    """The form that users see: `spans.document`, `spans[0].start`."""
    return spans.view(SPAN).reshape(-1).view(np.recarray)


def merge_spans(tables_of_spans: list[Array]) -> Array:
    """One table in order of row, from several that share no row."""
    if len(tables_of_spans) == 1:
        return tables_of_spans[0]
    spans = np.concatenate([empty_spans(0), *tables_of_spans])
    return spans[np.argsort(spans[:, tables.ROW], kind="stable")]


class Layout(Protocol):
    """A function from document lengths to the spans of each row of one epoch."""

    rows: int

    def spans(self, rows: Array, key: int = 0) -> Array:
        """Each span's row is its index in `rows`. A layout that depends on document order shuffles by `key`."""

    def rows_with(self, documents: Array, starts: Array, stops: Array, key: int = 0) -> tuple[Array, Array]:
        """Pairs of a stretch's index and a row, among which are all rows that hold any of each stretch."""


def each_between(lows: Array, highs: Array) -> tuple[Array, Array]:
    """Pairs of an index and each number from its low up to its high."""
    counts = np.maximum(highs - lows, 0)
    indexes = np.repeat(np.arange(len(counts)), counts)
    return indexes, lows[indexes] + count_within(counts)
