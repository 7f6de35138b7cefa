"""TorchRL's tokenizers for text and for prompts with labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tokenloom import utf8
from tokenloom.errors import TokenloomError, check_at_least, check_choice, import_extra
from tokenloom.kernels.tables import COLUMN
from tokenloom.layouts.gather import form_of, gather, stores_of
from tokenloom.layouts.spans import make_spans
from tokenloom.ragged import Array, Ragged, offsets_of
from tokenloom.recipes.prompts import join_columns
from tokenloom.tokenizer.marking import Marker
from tokenloom.tokenizer.tokenizer import Tokenizer


class TensorDictTokenizer:
    """`tokenizer` is a transformers tokenizer. Its pad token and its sides are read at each call."""

    def __init__(
        self,
        tokenizer: Any,
        max_length: int,
        key: str = "text",
        padding: str | bool = "max_length",
        truncation: str | bool = True,
        return_tensordict: bool = True,
        device: Any = None,
    ) -> None:
        check_choice("padding", padding, ("max_length", "longest", "do_not_pad", True, False))
        self.tokenizer, self.max_length, self.key, self.padding, self.truncation = (
            tokenizer,
            max_length,
            key,
            padding,
            truncation,
        )
        self.return_tensordict, self.device = return_tensordict, device
        self._loaded: tuple[int, Marker] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """`datasets` fingerprints a function by its pickle, which must not change with use."""
        return vars(self) | {"_loaded": None}

    def _marker(self) -> Marker:
        """Loaded again if tokens were added since."""
        added = len(self.tokenizer.backend_tokenizer.get_added_tokens_decoder())
        if self._loaded is None or self._loaded[0] != added:
            self._loaded = added, Marker(Tokenizer(self.tokenizer, parse_special=True))
        return self._loaded[1]

    def __call__(self, sample: Mapping[str, Any]) -> Any:
        core = self._marker().tokenizer
        return self._result(
            self._rows(core, core.encode(sample[self.key]))[0], batched=not isinstance(sample[self.key], str)
        )

    def _rows(self, core: Tokenizer, ids: Ragged) -> tuple[dict[str, Any], Array, Array]:
        """The tokenizer's fields; for each text, the column at which its first token would be; and its tokens kept."""
        prefix, suffix = core.frame
        check_at_least("max_length", self.max_length, len(prefix) + len(suffix) + 1)
        truncates = self.truncation not in (False, None, "do_not_truncate")
        kept = np.minimum(ids.lengths, self.max_length - len(prefix) - len(suffix)) if truncates else ids.lengths
        skipped = (ids.lengths - kept) * (self.tokenizer.truncation_side == "left")
        rows = Ragged.from_spans(ids.values, ids.offsets[:-1] + skipped, kept).wrap(prefix, suffix)
        longest, pads = int(rows.lengths.max(initial=0)), self.padding not in (False, "do_not_pad")
        if pads and self.tokenizer.pad_token_id is None:
            raise TokenloomError(
                "The tokenizer has no pad token. Set one, such as tokenizer.pad_token = tokenizer.eos_token."
            )
        widths = np.maximum(rows.lengths, (self.max_length if self.padding == "max_length" else longest) * pads)
        spans = make_spans(np.arange(len(rows)), np.arange(len(rows)), 0, rows.lengths)
        spans[:, COLUMN] = left = (widths - rows.lengths) * (self.tokenizer.padding_side == "left")
        width = int(widths.max(initial=self.max_length * (self.padding == "max_length")))

        def lay_out(values: Ragged, pad: int) -> Any:
            array = gather(spans, len(rows), form_of(width, pad), stores_of(values), targets=False)[0]
            return (
                array
                if (widths == width).all()
                else [row[:size].tolist() for row, size in zip(array, widths, strict=True)]
            )

        fields = {"input_ids": lay_out(rows, self.tokenizer.pad_token_id or 0)}
        for name, value in (("token_type_ids", 0), ("attention_mask", 1)):
            if name in self.tokenizer.model_input_names:
                fields[name] = lay_out(Ragged(np.full_like(rows.values, value), rows.offsets), 0)
        return fields, left + len(prefix), np.stack([skipped, kept])

    def _result(self, fields: dict[str, Any], *, batched: bool) -> Any:
        if not self.return_tensordict:
            lists = {name: rows if isinstance(rows, list) else rows.tolist() for name, rows in fields.items()}
            return import_extra("transformers", "torchrl").BatchEncoding(
                lists if batched else {name: rows[0] for name, rows in lists.items()}
            )
        if isinstance(fields["input_ids"], list):
            raise TokenloomError(
                "Rows of unequal length make no TensorDict. Pad and truncate, or pass return_tensordict=False."
            )
        torch, tensordict = import_extra("torch", "torchrl"), import_extra("tensordict", "torchrl")
        tensors = {name: torch.from_numpy(rows) for name, rows in fields.items()}
        result = tensordict.TensorDict(tensors, batch_size=[len(fields["input_ids"])], device=self.device)
        return result if batched else result[0]


class PromptTensorDictTokenizer(TensorDictTokenizer):
    """Adds `prompt_rindex`, the column of the last token before the label, and `valid_sample`.

    A sample is valid if it fits `max_length` and its label has a token.
    """

    def __init__(
        self,
        tokenizer: Any,
        max_length: int,
        key: str = "prompt",
        padding: str | bool = "max_length",
        truncation: str | bool = True,
        return_tensordict: bool = True,
        device: Any = None,
    ) -> None:
        super().__init__(tokenizer, max_length, key, padding, truncation, return_tensordict, device)

    def __call__(self, sample: Mapping[str, Any]) -> Any:
        prompts, labels = (utf8.joined_blocks(sample[key]) for key in (self.key, "label"))
        if len(prompts) != len(labels):
            raise TokenloomError(
                f"There are {len(prompts)} prompts and {len(labels)} labels. Give one label for each prompt."
            )
        starts, lengths = (
            np.stack([prompts.offsets[:-1], labels.offsets[:-1]], 1),
            np.stack([prompts.lengths, labels.lengths], 1),
        )
        texts = join_columns([prompts.values, labels.values], starts, lengths)
        marker = self._marker()
        ids, is_label = marker.encode(texts, texts.offsets[1:] - labels.lengths, texts.offsets[1:])
        label_tokens = np.diff(offsets_of(is_label.values)[ids.offsets])
        fields, first_column, (skipped, kept) = self._rows(marker.tokenizer, ids)
        fields["prompt_rindex"] = first_column + np.clip(ids.lengths - label_tokens - skipped, 0, kept) - 1
        fits = ids.lengths + sum(map(len, marker.tokenizer.frame)) <= self.max_length
        fields["valid_sample"] = fits & (label_tokens > 0)
        return self._result(fields, batched=not isinstance(sample[self.key], str))
