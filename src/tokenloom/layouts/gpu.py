"""Windows and their gather on a GPU."""

from typing import Any

import numpy as np

from tokenloom.gpu.ragged import DeviceRagged, running_sums, tensor_of
from tokenloom.kernels.gpu import memory, rows
from tokenloom.kernels.gpu.memory import DeviceArray
from tokenloom.kernels.tables import SPAN_ITEMS, Form
from tokenloom.ragged import Array


class DeviceRows:
    """int32 `ids` and `mask` with a row for each span, on the GPU that holds `tokens`.

    The spans may come from a `WindowLayout` on the host. They are trusted to lie inside `tokens` and to fit `form`.
    """

    def __init__(self, tokens: DeviceRagged, spans: Array | DeviceArray, form: Form) -> None:
        self.tokens, self._shape = tokens, (len(spans), form.width)
        with memory.using(tokens.index):
            self._spans, form = memory.upload(spans), memory.upload(form)
            self.ids, self.mask = memory.empty(self._shape, np.int32), memory.empty(self._shape, np.int32)
            rows.fill_rows(
                len(spans) * rows.WARP, self._spans, form, tokens.values, tokens.offsets, self.ids, self.mask
            )

    @classmethod
    def of_windows(cls, tokens: DeviceRagged, form: Form, overlap: int, truncate: bool) -> "DeviceRows":
        """All the rows of `WindowLayout`, planned on the GPU too."""
        size = form.width - len(form.prefix) - len(form.suffix)
        with memory.using(tokens.index):
            firsts = memory.empty(len(tokens) + 1, np.int64)
            rows.count_windows(len(tokens), tokens.offsets, size, size - overlap, truncate, firsts)
            spans = memory.empty((running_sums(firsts), SPAN_ITEMS), np.int64)
            rows.window_spans(len(spans), tokens.offsets, firsts, size, size - overlap, len(form.prefix), spans)
            return cls(tokens, spans, form)

    def columns(self, which: int | slice, plus: int = 0) -> DeviceArray:
        """`spans[:, which] + plus`."""
        first, rest = (which, ()) if isinstance(which, int) else (which.start, (which.stop - which.start,))
        with memory.using(self.tokens.index):
            table = memory.empty((len(self._spans), *rest), np.int64)
            rows.copy_columns(len(table), self._spans, first, rest[0] if rest else 1, plus, table)
            return table

    def owned_mask(self) -> DeviceArray:
        with memory.using(self.tokens.index):
            owned = memory.empty(self._shape, np.bool_)
            rows.mark_owned(len(owned) * rows.WARP, self._spans, self._shape[1], owned)
            return owned

    def owned_ranges(self) -> DeviceArray:
        with memory.using(self.tokens.index):
            ranges = memory.empty((len(self._spans), 3), np.int32)
            rows.owned_ranges(len(ranges), self._spans, ranges)
            return ranges

    def to_torch(self) -> dict[str, Any]:
        """Keyword arguments for a transformers model. The tensors share this object's memory."""
        index = self.tokens.index
        return {"input_ids": tensor_of(self.ids, index), "attention_mask": tensor_of(self.mask, index)}

    def to_host(self) -> tuple[Array, Array]:
        with memory.using(self.tokens.index):
            return self.ids.copy_to_host(), self.mask.copy_to_host()
