"""Rows of different lengths in one array."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tokenloom.errors import TokenloomError, check_index
from tokenloom.kernels.loader import Kernel

Array: TypeAlias = NDArray[Any]

_REMAPPED_BYTES = 64 << 20

_copy_spans = Kernel("spans.copy_spans")


def offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def count_within(counts: Array) -> Array:
    """0 to n - 1 for each n of `counts`, joined."""
    offsets = offsets_of(counts)
    return np.asarray(np.arange(offsets[-1]) - np.repeat(offsets[:-1], counts))


def copy_spans(source: Array, starts: Array, lengths: Array, target: Array, positions: Array) -> None:
    """For each span, `target.flat[position:][:length] = source[start:][:length]`."""
    starts, lengths, positions = (np.ascontiguousarray(a, np.int64) for a in (starts, lengths, positions))
    span = _copy_spans(np.ascontiguousarray(source), starts, lengths, target, positions)
    if span >= 0:
        raise TokenloomError(
            f"A span of {lengths[span]:,} items at {starts[span]:,} lies outside its {len(source):,} items. "
            "If they come from a corpus, it is damaged: run `tokenloom verify` on it."
        )


def _grown(values: Array, used: int, needed: int) -> Array:
    """Room for `needed` items or more. Pages that are never touched cost nothing, so small arrays leap."""
    if values.nbytes >= _REMAPPED_BYTES:
        values.resize(needed, refcheck=False)  # the system moves pages, not bytes
        return values
    larger = np.empty(max(needed, min(16 * needed, _REMAPPED_BYTES)), values.dtype)
    larger[:used] = values[:used]
    return larger


class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`.

    `offsets` is int64, starts at 0, never falls, and ends at `len(values)`.
    """

    __slots__ = ("offsets", "values")

    def __init__(self, values: Array, offsets: Array) -> None:
        self.values = values
        self.offsets = offsets

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]], dtype: DTypeLike = np.int32) -> "Ragged":
        offsets = offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)))
        return cls(np.fromiter(chain.from_iterable(rows), dtype, offsets[-1]), offsets)

    @classmethod
    def from_spans(cls, source: Array, starts: Array, lengths: Array) -> "Ragged":
        offsets = offsets_of(lengths)
        values = np.empty(offsets[-1], source.dtype)
        copy_spans(source, starts, lengths, values, offsets[:-1])
        return cls(values, offsets)

    @classmethod
    def concat(cls, parts: Iterable["Ragged"]) -> "Ragged":
        """The rows of one or more parts, in order."""
        parts = iter(parts)
        first = next(parts)
        if (second := next(parts, None)) is None:
            return first
        # Each part is let go as soon as it is copied, since touching fresh memory costs more than the copy.
        values, ends, size = np.empty(0, first.values.dtype), [first.offsets[:1]], 0
        for part in chain((first, second), parts):
            if size + len(part.values) > len(values):
                values = _grown(values, size, size + len(part.values))
            values[size : size + len(part.values)] = part.values
            ends.append(part.offsets[1:] + size)
            size += len(part.values)
        values.resize(size, refcheck=False)
        return cls(values, np.concatenate(ends))

    @property
    def lengths(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: int) -> Array: ...
    @overload
    def __getitem__(self, index: slice) -> "Ragged": ...
    def __getitem__(self, index: int | slice) -> "Array | Ragged":
        if isinstance(index, slice):
            start, stop, step = index.indices(len(self))
            if step != 1:
                return self.take(np.arange(start, stop, step))
            offsets = self.offsets[start : max(start, stop) + 1]
            return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])
        row = index + len(self) if -len(self) <= index < 0 else index
        check_index("row", row, len(self))
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def __iter__(self) -> Iterator[Array]:
        return (self.values[start:stop] for start, stop in pairwise(self.offsets.tolist()))

    def __repr__(self) -> str:
        return f"Ragged({len(self):,} rows, {len(self.values):,} values, {self.values.dtype})"

    def to_list(self) -> list[list[int]]:
        return [row.tolist() for row in self]

    def take(self, rows: Array) -> "Ragged":
        """The rows chosen by indexes or by a mask."""
        return Ragged.from_spans(self.values, self.offsets[:-1][rows], self.lengths[rows])

    def replace(self, rows: Array, others: "Ragged") -> "Ragged":
        """A copy with the rows at these indexes swapped for `others`."""
        order = np.arange(len(self))
        order[rows] = len(self) + np.arange(len(others))
        return Ragged.concat([self, others]).take(order)

    def wrap(self, prefix: Sequence[int], suffix: Sequence[int]) -> "Ragged":
        """A copy with these values around every row."""
        offsets = self.offsets + np.arange(len(self.offsets)) * (len(prefix) + len(suffix))
        values = np.empty(offsets[-1], self.values.dtype)
        copy_spans(self.values, self.offsets[:-1], self.lengths, values, offsets[:-1] + len(prefix))
        for place, value in enumerate(prefix):
            values[offsets[:-1] + place] = value
        for place, value in enumerate(suffix, -len(suffix)):
            values[offsets[1:] + place] = value
        return Ragged(values, offsets)

    def blocks(self, size: int) -> Iterator["Ragged"]:
        """Views of consecutive rows, about `size` values each. A longer row comes alone."""
        start = 0
        while start < len(self):
            stop = int(self.offsets.searchsorted(self.offsets[start] + size, "right")) - 1
            stop = max(stop, start + 1)
            yield self[start:stop]
            start = stop
