"""Rows cut from one stream of all documents."""

import numpy as np

from tokenloom.kernels.loader import Kernel
from tokenloom.kernels.tables import CHECKPOINT_EVERY
from tokenloom.layouts.spans import each_between, empty_spans
from tokenloom.ragged import Array
from tokenloom.threads import available_cores, ordered_map

_TASK_GROUPS = 1 << 15

_sum_groups = Kernel("shuffle.sum_groups")
_stream_positions = Kernel("shuffle.stream_positions")
_stream_spans = Kernel("shuffle.stream_spans")


class ConcatLayout:
    """Rows of `seq_len` + 1 tokens, of which neighbours share one. The last may be short."""

    def __init__(self, lengths: Array, seq_len: int) -> None:
        self._lengths, self._seq_len = lengths, seq_len
        tokens = int(lengths.sum(dtype=np.int64))
        self.rows = max(0, -(-(tokens - 1) // seq_len))
        self._spans_per_row = 3 + 2 * len(lengths) // max(self.rows, 1)
        self._latest: tuple[tuple[int, Array], ...] = ()

    def spans(self, rows: Array, key: int = 0) -> Array:
        """`key` shuffles the documents."""
        checkpoints, room = self._checkpoints(key), len(rows) * self._spans_per_row
        while (
            count := _stream_spans(self._lengths, key, checkpoints, rows, self._seq_len, spans := empty_spans(room))
        ) > room:
            room = count
        return spans[:count]

    def rows_with(self, documents: Array, starts: Array, stops: Array, key: int = 0) -> tuple[Array, Array]:
        _stream_positions(self._lengths, key, self._checkpoints(key), documents, firsts := np.empty_like(documents))
        lows, highs = (firsts + starts - 1) // self._seq_len, (firsts + stops - 1) // self._seq_len + 1
        return each_between(np.maximum(lows, 0), np.minimum(highs, self.rows))

    def _checkpoints(self, key: int) -> Array:
        """Where each group of documents starts in the stream: a quarter of a byte for each document."""
        for known, checkpoints in self._latest:
            if known == key:
                return checkpoints
        checkpoints = np.zeros(-(-len(self._lengths) // CHECKPOINT_EVERY) + 1, np.int64)
        firsts = range(0, len(checkpoints) - 1, _TASK_GROUPS)

        def add_up(first: int) -> None:
            pending = np.empty(CHECKPOINT_EVERY, np.int64)
            _sum_groups(self._lengths, key, first, pending, checkpoints[1 + first :][:_TASK_GROUPS])

        for _ in ordered_map(add_up, firsts, available_cores() if len(firsts) > 1 else 1):
            pass
        np.cumsum(checkpoints, out=checkpoints)
        # Two, since a batch may straddle epochs.
        self._latest = (key, checkpoints), *self._latest[:1]
        return checkpoints
