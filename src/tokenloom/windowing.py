"""Texts straight to padded token windows, for an encoder."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenloom import utf8
from tokenloom.errors import import_extra
from tokenloom.kernels import tables
from tokenloom.layouts.gather import form_of, gather, number, stores_of
from tokenloom.layouts.windows import WindowLayout, window_size
from tokenloom.ragged import Array, Ragged
from tokenloom.tokenizer.offsets import character_offsets
from tokenloom.tokenizer.tokenizer import Tokenizer


@dataclass
class Windows:
    """A row for each window, in order of record. A record with no text still has one."""

    input_ids: Array  # int32 (rows, length)
    attention_mask: Array  # int32 (rows, length)
    offsets: Array | None  # int32 (rows, length, 2): each token's characters in its text; 0, 0 elsewhere
    token_counts: Array  # each record's tokens, before any truncation
    _spans: Array

    def __len__(self) -> int:
        return len(self.input_ids)

    @property
    def record(self) -> Array:
        """The index of each row's text."""
        return self._spans[:, tables.DOCUMENT].copy()

    @property
    def start(self) -> Array:
        """How many of its record's tokens come before each row's."""
        return self._spans[:, tables.START].copy()

    @property
    def owned(self) -> Array:
        """(rows, 2): the first column that each row owns, and the one after its last. Each token has one owner."""
        return self._spans[:, [tables.OWNED_START, tables.OWNED_STOP]] + self._spans[:, [tables.COLUMN]]

    @property
    def owned_mask(self) -> Array:
        """(rows, length): true where a row owns the token."""
        columns, owned = np.arange(self.input_ids.shape[1]), self.owned
        return (owned[:, :1] <= columns) & (columns < owned[:, 1:])

    def to_torch(self) -> dict[str, Any]:
        """Keyword arguments for a transformers model. The tensors share this object's memory."""
        torch = import_extra("torch", "torch")
        return {"input_ids": torch.from_numpy(self.input_ids), "attention_mask": torch.from_numpy(self.attention_mask)}


def windows(
    texts: Any,
    tokenizer: Any,
    length: int,
    overlap: int = 0,
    *,
    truncate: bool = False,
    special_tokens: bool = True,
    offsets: bool = False,
    pad_id: int | None = None,
) -> Windows:
    """Cut each text into rows of `length` tokens, of which neighbours share `overlap`.

    `length` counts the special tokens, such as [CLS] and [SEP], that go around every window. `truncate`
    keeps only each text's first window. `offsets` come from `tokenizers`, at its speed.
    """
    if not isinstance(tokenizer, Tokenizer):
        tokenizer = Tokenizer(tokenizer)
    frame: tuple[list[int], list[int]] = tokenizer.frame if special_tokens else ([], [])
    size = window_size(length, overlap, len(frame[0]) + len(frame[1]))
    if offsets:
        texts = Ragged.concat([utf8.from_strings([]), *utf8.blocks_of(texts)])
    ids = tokenizer.encode(texts)
    counts = ids.lengths
    layout = WindowLayout(counts, size, overlap, truncate=truncate, column=len(frame[0]))
    spans = layout.spans(np.arange(layout.rows))

    def lay_out(values: Ragged, form: tables.Form) -> Array:
        return gather(spans, layout.rows, form, stores_of(values, counts), np.int32, targets=False)[0]

    form = form_of(length, tokenizer.pad_id if pad_id is None else pad_id, frame=frame)
    places = None
    if offsets:
        blank = form._replace(pad=0, prefix=0 * form.prefix, suffix=0 * form.suffix)
        places = np.stack([lay_out(side, blank) for side in character_offsets(tokenizer, texts)], axis=-1)
    # A row's one document is segment 1, so the segments are the mask.
    return Windows(lay_out(ids, form), number(spans, layout.rows, form, np.int32), places, counts, spans)
