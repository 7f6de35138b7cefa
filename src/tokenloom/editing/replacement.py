"""Make the documents that take others' places, as their corpus's build would have."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from tokenloom import utf8
from tokenloom.corpus.corpus import Corpus
from tokenloom.corpus.feed import Feed
from tokenloom.corpus.options import recipe_for
from tokenloom.corpus.shards import AUDIT_FIRST
from tokenloom.errors import TokenloomError
from tokenloom.ragged import Array
from tokenloom.run.patches import checked_ids, ends_of
from tokenloom.tokenizer.tokenizer import Tokenizer


class Replacer:
    """`copies` are the kept fields that the documents were made from, and that so hold their text."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus, self.copies = corpus, list[str]()
        if corpus.manifest:
            settings = corpus.manifest.settings
            parses = settings.parse_special or settings.messages is not None
            self._recipe = recipe_for(Tokenizer.of(corpus.tokenizer, parse_special=parses), settings)
            self.copies = [field.name for field in self._recipe.fields if field.name in settings.keep]
            self._settings = msgspec.structs.replace(settings, keep=self.copies)

    def make(self, content: Any, document: int) -> tuple[Array, Array, dict[str, str]]:
        """The ids, the loss mask and the `copies` for a text, a record, or ids, which are taken as they are."""
        corpus = self._corpus
        if corpus.has_masks or (corpus.manifest and isinstance(content, str | Mapping)):
            return self._from_record(self._as_record(content))
        if isinstance(content, str):
            # How a foreign pair was made is not recorded, so the old document shows which ends it takes.
            old, (prefix, suffix) = corpus[document].tolist(), ends_of(corpus)
            ids = checked_ids(corpus.tokenizer.encode([content])[0], corpus).tolist()
            content = prefix * (old[: len(prefix)] == prefix) + ids + suffix * (old[-1:] == suffix)
        ids = checked_ids(content, corpus)
        return ids, np.ones(len(ids), bool), {name: corpus.tokenizer.decode(ids) for name in self.copies}

    def _as_record(self, content: Any) -> Mapping[str, Any]:
        if isinstance(content, str) and not self._corpus.has_masks:
            return {self._recipe.fields[0].name: content}
        try:
            record = json.loads(content) if isinstance(content, str) else content
        except ValueError:
            record = None
        if not isinstance(record, Mapping):
            names = ", ".join(field.name for field in self._recipe.fields if field.required)
            raise TokenloomError(f"{self._corpus.path} holds examples. Give a JSON record that has: {names}.")
        return record

    def _from_record(self, record: Mapping[str, Any]) -> tuple[Array, Array, dict[str, str]]:
        block = next(Feed(iter([record]), self._settings, self._recipe.fields).stream)
        made = self._recipe.make(block.parse(), AUDIT_FIRST, 1)
        for problem in made.sources.problems:
            raise TokenloomError(f"The replacement cannot be used: {problem.cause}. Write it like the other records.")
        if not len(made.ids):
            raise TokenloomError("The replacement is empty, or has nothing to learn. To remove a document, drop it.")
        mask = np.ones(len(made.ids[0]), bool) if made.mask is None else made.mask[0]
        copies = (utf8.to_strings(column.texts)[0] for column in made.sources.columns)
        return made.ids[0], mask, dict(zip(self.copies, copies, strict=True))
