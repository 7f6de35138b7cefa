"""`LMDataTokenGenerator`: text to `[3, L]` rows of ids, loss mask and shifted labels."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from tokenloom.errors import TokenloomError, check_at_least, import_extra
from tokenloom.interop.cerebras import wikitext
from tokenloom.kernels.tables import LENGTH, NO_LOSS, OWNED_START, OWNED_STOP
from tokenloom.layouts.gather import form_of, gather, stores_of
from tokenloom.layouts.spans import make_spans
from tokenloom.layouts.windows import WindowLayout
from tokenloom.ragged import Array, Ragged
from tokenloom.tokenizer.definition import is_hugging_face
from tokenloom.tokenizer.tokenizer import Tokenizer

Stats = dict[str, int]
NO_TOKENS = {"loss_valid_tokens": 0, "num_tokens": 0, "num_pad_tokens": 0, "non_pad_tokens": 0, "num_masked_tokens": 0}


def _utf8_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


class LMDataTokenGenerator:
    """A Hugging Face tokenizer runs on tokenloom's engines. Any other is called through its `encode`."""

    def __init__(self, params: dict[str, Any], tokenizer: Any, eos_id: int | None, pad_id: int) -> None:
        dataset, processing = params["dataset"], params["processing"]
        self.use_ftfy, self.ftfy_normalizer = dataset.get("use_ftfy", False), dataset.get("ftfy_normalizer", "NFC")
        self.wikitext_detokenize = dataset.get("wikitext_detokenize", False)
        self.pack_sequences, self.min_sequence_len = (
            dataset.get("pack_sequences", True),
            dataset.get("min_sequence_len", 10),
        )
        self.input_ids_dtype, self.input_mask_dtype = (
            dataset.get(f"input_{kind}_dtype", "int32") for kind in ("ids", "mask")
        )
        self.inverted_mask = dataset.get("inverted_mask", False)
        self.max_seq_length, self.short_seq_prob = (
            processing.get("max_seq_length", 2048),
            processing.get("short_seq_prob", 0.0),
        )
        self.rng = random.Random(processing.get("seed", 0))
        # split_text_to_tokenize and its two companions need no code: their right result is the unsplit ids.
        self.tokenizer, self.eos_id, self.pad_id = tokenizer, eos_id, pad_id
        check_at_least("max_seq_length", self.max_seq_length, 3 if self.short_seq_prob else 1)
        if self.min_sequence_len > self.max_seq_length + 1:
            raise TokenloomError(
                f"min_sequence_len is {self.min_sequence_len}, and no chunk is longer than "
                f"{self.max_seq_length + 1}. Lower it."
            )
        self._fix_text = import_extra("ftfy", "cerebras").fix_text if self.use_ftfy else None
        self._core = (
            tokenizer
            if isinstance(tokenizer, Tokenizer)
            else Tokenizer(tokenizer, parse_special=True)
            if is_hugging_face(tokenizer)
            else None
        )
        self._frame = (
            [np.array(ids, np.int64) for ids in self._core.frame] if self._core and any(self._core.frame) else None
        )
        self._end = np.array([] if eos_id is None else [eos_id], np.int64)
        self._dtype = np.result_type(self.input_ids_dtype, self.input_mask_dtype)
        self._check_fits(max(self._core.vocab_size - 1 if self._core else 0, eos_id or 0, pad_id))
        self._form = form_of(self.max_seq_length, pad_id)
        self._carried: list[Array] = []
        self._carried_size = 0

    @property
    def prefix(self) -> list[int]:
        """The tokens carried into the next call."""
        return [token for part in self._carried for token in part.tolist()]

    @prefix.setter
    def prefix(self, ids: Sequence[int] | Array) -> None:
        self._carried, self._carried_size = [np.array(ids, np.int64)], len(ids)

    def _check_fits(self, highest: int) -> None:
        if np.dtype(self.input_ids_dtype).kind not in "iu" or highest > np.iinfo(self.input_ids_dtype).max:
            raise TokenloomError(f"The id {highest:,} does not fit input_ids_dtype, {self.input_ids_dtype}. Use int32.")

    def _ids(self, text: str) -> Array:
        if self._core is None:
            return np.array(self.tokenizer.encode(text), np.int64)
        ids = self._core.encode([text]).values
        return np.concatenate([self._frame[0], ids, self._frame[1]]) if self._frame else ids

    def _document(self, text: str) -> list[Array]:
        """A text's ids, and the end token unless they end with it."""
        ids = self._ids(text)
        return [ids] if len(ids) and ids[-1] == self.eos_id else [ids, self._end]

    def tokenize_text(self, text: str) -> list[int]:
        return self._ids(text).tolist()  # type: ignore[no-any-return]

    def get_token_id(self, token: str) -> int:
        return self._core.token_id(token) if self._core else int(self.tokenizer.get_token_id(token))

    def _features(self, tokens: Ragged, spans: Array, rows: int) -> tuple[list[Array], Stats]:
        """Planes of ids, mask and labels. Each span ends with a token that is only a label."""
        spans[:, LENGTH] = spans[:, OWNED_STOP] = spans[:, LENGTH] - 1
        spans[:, OWNED_START] = 0
        ids, targets = gather(spans, rows, self._form._replace(reaches=True), stores_of(tokens))
        self._check_fits(int(tokens.values.max(initial=0)))
        real = targets != NO_LOSS
        valid, padding = int(spans[:, LENGTH].sum()), ids.size - int(spans[:, LENGTH].sum())
        stats = dict(zip(NO_TOKENS, (valid, ids.size, padding, valid, padding), strict=True))
        return [ids, real ^ self.inverted_mask, np.where(real, targets, self.pad_id)], stats

    def _rows(self, tokens: Ragged, spans: Array) -> tuple[list[Array], Stats]:
        """A row for each span. What `short_seq_prob` cuts from one goes on in a row of its own."""
        if self.short_seq_prob:
            pieces = []
            for _, _, _, chunk, start, length, *_ in spans.tolist():
                kept = (
                    self.rng.randint(2, self.max_seq_length - 1) if self.rng.random() < self.short_seq_prob else length
                )
                pieces += [(chunk, start, min(kept, length))] + [(chunk, start + kept - 1, length - kept + 1)] * (
                    kept < length
                )
            spans = make_spans(np.arange(len(pieces)), *np.array(pieces, np.int64).reshape(-1, 3).T)
        planes, stats = self._features(tokens, spans, len(spans))
        return list(np.stack(planes, axis=1, dtype=self._dtype, casting="unsafe")), stats | {"empty_chunks": 0}

    def _windows(self, stream: Array) -> tuple[Ragged, Array]:
        """Chunks of up to L + 1 tokens, of which neighbours share one. A single token makes none."""
        layout = WindowLayout(np.array([len(stream)]), self.max_seq_length + 1, 1)
        return Ragged(stream, np.array([0, len(stream)])), layout.spans(np.arange(layout.rows * (len(stream) > 1)))

    def process_chunks(self, tokenized_text_chunks: list[list[int]]) -> tuple[list[Any], Stats]:
        chunks = Ragged.from_lists(tokenized_text_chunks, np.int64)
        if chunks.lengths.max(initial=0) > self.max_seq_length + 1:
            raise TokenloomError(
                f"A chunk has {chunks.lengths.max():,} tokens. The most is {self.max_seq_length + 1:,}."
            )
        kept = np.flatnonzero(chunks.lengths >= max(self.min_sequence_len, 2))
        rows, stats = self._rows(chunks, make_spans(np.arange(len(kept)), kept, 0, chunks.lengths[kept]))
        return rows, stats | {"empty_chunks": len(chunks) - len(kept)}

    def tokenize_text_auto_lm(self, text: str) -> tuple[list[Any], Stats]:
        parts = self._document(text)
        size = sum(map(len, parts))
        self._carried += parts
        self._carried_size += size
        if self.pack_sequences and self._carried_size <= self.max_seq_length:
            # As upstream, -1 offsets the discard that `encode` counts for a call with no row.
            return [], {**NO_TOKENS, "empty_chunks": 0, "discarded_files": -1 if size else 0}
        stream = np.concatenate(self._carried, dtype=np.int64)
        used = (len(stream) - 1) // self.max_seq_length * self.max_seq_length if self.pack_sequences else len(stream)
        self.prefix = stream[used:]
        if len(stream) < self.min_sequence_len and not self.pack_sequences:
            return [], {**NO_TOKENS, "empty_chunks": 1, "discarded_files": 0}
        rows, stats = self._rows(*self._windows(stream[: used + 1]))
        return rows, stats | {"discarded_files": 0}

    def encode(self, data: str) -> tuple[list[Any], Stats]:
        text = self._fix_text(data, normalization=self.ftfy_normalizer) if self._fix_text else data
        text = wikitext.detokenize(text) if self.wikitext_detokenize else text
        rows, stats = self.tokenize_text_auto_lm(text)
        discarded, raw_bytes = stats.pop("discarded_files") + (not rows), _utf8_size(data)
        del stats["empty_chunks"]
        return rows, {
            "discarded": discarded,
            "processed": 1,
            "successful": 1 - discarded,
            "raw_chars_count": len(data),
            "raw_bytes_count": raw_bytes,
            "normalized_chars_count": len(text),
            "normalized_bytes_count": raw_bytes if text is data else _utf8_size(text),
            **stats,
        }

    def encode_leftover_prefix(self, prefix: Sequence[Any]) -> tuple[list[Any], Stats]:
        """Rows for every token of `prefix`, a list of ids or of arrays of them. The last is padded."""
        stream = np.concatenate(prefix) if len(prefix) and np.ndim(prefix[0]) else prefix
        return self._rows(*self._windows(np.array(stream, np.int64)))
