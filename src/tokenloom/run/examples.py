"""Fit fine-tuning examples to a row. An example is never split: it is kept, cut or dropped."""

import numpy as np

from tokenloom.corpus.corpus import Corpus
from tokenloom.errors import TokenloomError
from tokenloom.kernels import tables
from tokenloom.ragged import Array


def _start_tokens(corpus: Corpus) -> int:
    """How many tokens open every example and outlive a cut: a BOS, whether the build or a chat template wrote it."""
    assert corpus.manifest
    if corpus.manifest.settings.loss == "all":
        raise TokenloomError(
            f"{corpus.path} has loss on everything, so where its prompts end is not known. Use cut-end."
        )
    if corpus.manifest.settings.messages is None:
        return len(corpus.manifest.settings.prefix)
    tokenizer, first = corpus.tokenizer, corpus[0][:1]
    return int(
        first[0] in (*tokenizer.frame[0], tokenizer.eos_id)
        or tokenizer.decode(first) == tokenizer.definition.config.get("bos_token")
    )


class Fitting:
    """Documents are numbered within `documents`, and `lengths` is what is left of each."""

    def __init__(self, corpus: Corpus, documents: range, seq_len: int, too_long: str) -> None:
        self.full_lengths = corpus.lengths[documents.start : documents.stop]
        long = np.flatnonzero(self.full_lengths > seq_len)
        self._start_token = _start_tokens(corpus) if too_long == "cut-start" else 0
        self._from_start, self._seq_len = too_long == "cut-start", seq_len
        if too_long == "drop":
            survives = np.zeros(len(long), bool)
        elif too_long == "cut-end":
            survives = corpus.first_learned(long + documents.start) < seq_len
        else:
            # Some of the question must be left, or the answer would stand alone.
            excess = self.full_lengths[long] - seq_len
            survives = corpus.first_learned(long + documents.start) > self._start_token + excess
        self.cut, self.dropped = long[survives], long[~survives]
        self.lengths = np.minimum(self.full_lengths, seq_len)
        self.lengths[self.dropped] = 0

    def move_cuts(self, spans: Array) -> Array:
        """Make the spans of examples cut at the start skip what was cut, and keep their start token."""
        excess = np.maximum(self.full_lengths[spans[:, tables.DOCUMENT]] - self._seq_len, 0)
        if not self._from_start or not excess.any():
            return spans
        kept = self._start_token
        copies = 1 + (excess > 0) * (kept > 0)
        spans, rest = np.repeat(spans, copies, axis=0), (np.cumsum(copies) - 1)[excess > 0]
        spans[rest - (kept > 0), tables.LENGTH] = kept
        spans[rest, tables.COLUMN], spans[rest, tables.START] = kept, kept + excess[excess > 0]
        spans[rest, tables.LENGTH] = self._seq_len - kept
        spans[:, tables.OWNED_STOP] = spans[:, tables.LENGTH]
        return spans
