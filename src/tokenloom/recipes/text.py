"""Pretraining text."""

from tokenloom.recipes.documents import Documents, Ends, sources_of
from tokenloom.records.records import Field, Records
from tokenloom.tokenizer.audit import audit
from tokenloom.tokenizer.tokenizer import Tokenizer


class TextRecipe:
    """A document is one field's text between the tokenizer's own start, if it has one, and one end token."""

    def __init__(self, tokenizer: Tokenizer, ends: Ends, name: str) -> None:
        self.fields: tuple[Field, ...] = (Field(name),)
        self.tokenizer, self._ends = tokenizer, ends

    def make(self, records: Records, audit_bytes: int, workers: int) -> Documents:
        has_text = records.columns[0].texts.lengths > 0
        empties, records = records.places[~has_text], records.select(has_text)
        texts = records.columns[0].texts
        ids = self.tokenizer.encode(texts, workers)
        audit(self.tokenizer, texts, ids, audit_bytes)
        return Documents(*self._ends.wrap(ids), sources_of(records, self.fields), empties)
