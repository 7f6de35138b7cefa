"""The arrays that a model takes, and the spans that they came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenloom.corpus.corpus import Corpus
from tokenloom.errors import import_extra
from tokenloom.kernels import tables
from tokenloom.layouts.gather import gather, number
from tokenloom.layouts.spans import named
from tokenloom.ragged import Array
from tokenloom.run.patches import Patches

BATCH_ARRAYS = ("input_ids", "targets", "position_ids", "segment_ids")


@dataclass(frozen=True, eq=False)
class Sample:
    """One row before shifting. Past `length`, `tokens` is padding."""

    tokens: Array
    length: int
    spans: Any


class Batch:
    """Each array is int64 of shape (rows, seq_len), and is made when it is first asked for."""

    def __init__(
        self, corpora: Sequence[Corpus], spans: Array, rows: int, form: tables.Form, layout: str, patches: Patches
    ) -> None:
        self._corpora, self._spans, self._rows, self._form, self._layout = corpora, spans, rows, form, layout
        self._patches = patches
        self._made: dict[str, Array] = {}

    def __len__(self) -> int:
        return self._rows

    @property
    def spans(self) -> Any:
        """A record for each stretch of a document: `row`, `column`, `corpus`, `document`, `start` and `length`."""
        return named(self._spans.copy())

    def _tokens(self, name: str) -> Array:
        if name not in self._made:
            documents, members = self._spans[:, tables.DOCUMENT], self._spans[:, tables.CORPUS]
            if len(self._corpora) == 1 and not self._patches:
                stores = self._corpora[0].stores(documents)
            else:
                stores = [
                    store
                    for n in set(members.tolist()) - {self._patches.corpus}
                    for store in self._corpora[n].stores(documents[members == n], n)
                ]
                stores += [self._patches.store] if self._patches else []
            self._made["input_ids"], self._made["targets"] = gather(self._spans, self._rows, self._form, stores)
        return self._made[name]

    def _numbers(self, name: str) -> Array:
        if name not in self._made:
            self._made[name] = number(self._spans, self._rows, self._form, positions=name == "position_ids")
        return self._made[name]

    @property
    def input_ids(self) -> Array:
        return self._tokens("input_ids")

    @property
    def targets(self) -> Array:
        """The token that each place should predict, or -100 where there is no loss. Already shifted."""
        return self._tokens("targets")

    @property
    def position_ids(self) -> Array:
        """They restart at each document, except under `concat` without `isolate`."""
        return self._numbers("position_ids")

    @property
    def segment_ids(self) -> Array:
        """Each row's documents, numbered from 1. Padding is 0."""
        return self._numbers("segment_ids")

    @property
    def attention_mask(self) -> Array:
        """1 on tokens and 0 on padding."""
        return np.minimum(self.segment_ids, 1)

    @property
    def cu_seqlens(self) -> Array:
        """int32: where each segment starts in the flattened batch, then its size. A row's padding is a segment."""
        starts = np.flatnonzero(np.diff(self.segment_ids, axis=1, prepend=-1))
        return np.append(starts, self.segment_ids.size).astype(np.int32)

    def to_torch(self) -> dict[str, Any]:
        """Tensors that share this batch's memory. Boundaries are included where attention must stop at them."""
        torch = import_extra("torch", "torch")
        tensors = {"input_ids": torch.from_numpy(self.input_ids), "targets": torch.from_numpy(self.targets)}
        if self._form.joined:
            return tensors | {"position_ids": torch.arange(self._form.width).expand(self._rows, -1)}
        return tensors | {
            name: torch.from_numpy(getattr(self, name)) for name in ("position_ids", "segment_ids", "cu_seqlens")
        }

    def to_hf(self) -> dict[str, Any]:
        """Keyword arguments for a transformers model, which lose no target and keep attention within documents."""
        torch = import_extra("torch", "torch")
        arrays: dict[str, Any] = {"input_ids": self.input_ids}
        if not len(self._form.suffix):  # an encoder's windows have nothing to predict
            # The model would shift `labels` and lose each row's last target, so it is given `shift_labels` as well.
            labels = np.roll(self.targets, 1, axis=1)
            labels[:, 0] = tables.NO_LOSS
            arrays |= {"labels": labels, "shift_labels": self.targets}
            if self.targets.max(initial=-1) < 0:
                arrays["num_items_in_batch"] = 1  # so that empty rows have a loss of 0, not 0 / 0
        if self._layout in ("pad", "windows"):
            arrays["attention_mask"] = self.attention_mask
        elif not self._form.joined:
            # transformers reads boundaries from the positions only if there is no mask and no cache.
            # FlashAttention reads them from the offsets.
            offsets = self.cu_seqlens
            longest = int(np.diff(offsets).max(initial=0))
            arrays |= {"position_ids": self.position_ids, "use_cache": False}
            arrays |= {
                "cu_seq_lens_q": offsets,
                "cu_seq_lens_k": offsets,
                "max_length_q": longest,
                "max_length_k": longest,
            }
        return {
            name: torch.from_numpy(value) if isinstance(value, np.ndarray) else value for name, value in arrays.items()
        }
