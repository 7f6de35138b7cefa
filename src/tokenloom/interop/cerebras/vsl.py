"""`VSLLMDataTokenGenerator`: several documents in one `[5, L]` row, none attending to another."""

from typing import Any

import numpy as np

from tokenloom.errors import TokenloomError
from tokenloom.interop.cerebras.generator import NO_TOKENS, LMDataTokenGenerator, Stats
from tokenloom.kernels.tables import LENGTH, OWNED_STOP, START
from tokenloom.layouts.gather import number
from tokenloom.layouts.spans import make_spans
from tokenloom.ragged import Ragged


class VSLLMDataTokenGenerator(LMDataTokenGenerator):
    """Used in three steps: `encode` for each text, then `append_within_max_length`, then `process_chunks`."""

    def __init__(self, params: dict[str, Any], tokenizer: Any, eos_id: int | None, pad_id: int) -> None:
        super().__init__(params, tokenizer, eos_id, pad_id)
        self.pack_sequences, self.fold_long_doc = False, params["dataset"].get("fold_long_doc", True)
        self.position_ids_dtype = params["dataset"].get("position_ids_dtype", "int32")
        self._dtype = np.result_type(self._dtype, self.position_ids_dtype)

    def tokenize_text_auto_lm(self, text: str) -> tuple[list[Any], Stats]:
        """Chunks of ids, not yet rows. What `short_seq_prob` cuts from a document follows it."""
        ids, parts = np.concatenate(self._document(text), dtype=np.int64), []
        if len(ids) >= self.min_sequence_len:
            kept = self.rng.randint(2, self.max_seq_length) if self.rng.random() < self.short_seq_prob else len(ids)
            parts = [ids[:kept], ids[kept - 1 :]]
        if not self.fold_long_doc and max(map(len, parts), default=0) > self.max_seq_length + 1:
            parts = []
        chunks = [
            part[start : start + size].tolist()
            for part in parts
            for start, size in self._windows(part)[1][:, [START, LENGTH]]
        ]
        return chunks, {**NO_TOKENS, "empty_chunks": 0, "discarded_files": 0}

    def append_within_max_length(self, tokenized_data: list[list[list[int]]]) -> list[list[list[int]]]:
        """From the last bin to the second, each joins the nearest earlier one that has room for it."""
        bins = [[chunk] for chunks in tokenized_data for chunk in chunks]
        costs = np.array([len(chunks[0]) - 1 for chunks in bins])
        for last in range(len(bins) - 1, 0, -1):
            if len(roomy := np.flatnonzero(costs[:last] + costs[last] <= self.max_seq_length)):
                costs[roomy[-1]] += costs[last]
                bins[roomy[-1]] += bins.pop(last)
        return bins

    def process_chunks(self, tokenized_text_chunks: list[Any]) -> tuple[list[Any], Stats]:
        """The rows gain each place's `attention_span` and position. As upstream, they come inside one more list."""
        bins = tokenized_text_chunks
        chunks = Ragged.from_lists([chunk for chunks in bins for chunk in chunks], np.int64)
        rows, inputs = np.repeat(np.arange(len(bins)), [len(chunks) for chunks in bins]), chunks.lengths - 1
        if np.bincount(rows, inputs).max(initial=0) > self.max_seq_length or inputs.min(initial=1) < 1:
            raise TokenloomError(
                "A bin is over max_seq_length, or has a chunk of one token. Use append_within_max_length."
            )
        spans = make_spans(rows, np.arange(len(chunks)), 0, inputs)
        spans[:, LENGTH] = spans[:, OWNED_STOP] = chunks.lengths
        planes, stats = self._features(chunks, spans, len(bins))
        real = number(spans, len(bins), self._form) > 0
        positions, later = number(spans, len(bins), self._form, positions=True) * real, np.zeros_like(planes[0])
        later[real] = np.repeat(inputs, inputs) - 1 - positions[real]
        return [list(np.stack([*planes, later, positions], axis=1, dtype=self._dtype, casting="unsafe"))], stats
