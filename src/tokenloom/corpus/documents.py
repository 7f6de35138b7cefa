"""Records to documents."""

from dataclasses import dataclass, replace

import numpy as np

from tokenloom.corpus.manifest import Settings
from tokenloom.ragged import Array, Ragged
from tokenloom.records.records import Field, Records
from tokenloom.tokenizer.audit import audit
from tokenloom.tokenizer.tokenizer import Tokenizer

# Blocks are encoded side by side, each on one thread, unless one record makes a block this large.
GIANT_BYTES = 8 << 20


@dataclass
class Documents:
    ids: Ragged
    sources: Records  # a row for each document, with only the kept columns
    empties: Array  # the places of records with no text


class TextRecipe:
    """A document is one field's text between the tokenizer's own start, if it has one, and one end token."""

    def __init__(self, tokenizer: Tokenizer, settings: Settings, workers: int) -> None:
        self._workers = workers
        self.fields = (Field(settings.text or "text"),)
        self._tokenizer, self._prefix = tokenizer, settings.prefix
        self._suffix = [] if settings.end is None else [settings.end]

    def make(self, records: Records, audit_bytes: int) -> Documents:
        has_text = records.columns[0].texts.lengths > 0
        empties, records = records.places[~has_text], records.select(has_text)
        texts = records.columns[0].texts
        ids = self._tokenizer.encode(texts, self._workers if len(texts.values) > GIANT_BYTES else 1)
        audit(self._tokenizer, texts, ids, audit_bytes)
        if self._tokenizer.parse_special:
            ids = self._without_own_ends(ids)
        return Documents(ids.wrap(self._prefix, self._suffix), replace(records, columns=records.columns[1:]), empties)

    def _without_own_ends(self, ids: Ragged) -> Ragged:
        """A text that spells out its start or end token must not get it twice."""
        starts, ends = ids.offsets[:-1].copy(), ids.offsets[1:].copy()
        values = np.append(ids.values, 0)
        for token in self._suffix:
            ends -= (ends > starts) & (values[ends - 1] == token)
        for token in self._prefix:
            starts += (ends > starts) & (values[starts] == token)
        return Ragged.from_spans(ids.values, starts, ends - starts)
