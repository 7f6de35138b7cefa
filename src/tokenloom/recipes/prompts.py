"""A prompt and its completion, tokenized as the one string that the model will see."""

import re
import string
from typing import NamedTuple

import numpy as np

from tokenloom import utf8
from tokenloom.errors import TokenloomError
from tokenloom.ragged import Array, Ragged, copy_spans, offsets_of
from tokenloom.recipes.documents import Documents, Ends, sources_of, with_loss
from tokenloom.records.records import Field, Records
from tokenloom.tokenizer.marking import Marker, special_pattern
from tokenloom.tokenizer.tokenizer import Tokenizer


class Part(NamedTuple):
    """Fixed text, or a field's. It is left out of records in which any field of `needs` is empty."""

    literal: str
    field: str | None
    needs: tuple[str, ...] = ()


def parse_template(template: str) -> list[Part]:
    """A field's name, or text with `{fields}` in it. `[[A section with {fields}]]` appears only if they are filled."""
    if "{" not in template:
        return [Part("", template)]
    parts = []
    for number, section in enumerate(re.split(r"(?s)\[\[((?:(?!\]\]).)*?\{.*?)\]\]", template)):
        try:
            pieces = list(string.Formatter().parse(section))
        except ValueError as error:
            raise TokenloomError(f"The template {template!r} is broken ({error}). Write a real brace twice.") from None
        if any(name == "" or spec or conversion for _, name, spec, conversion in pieces):
            raise TokenloomError(
                f"In the template {template!r}, braces must hold only a field's name. Write a real brace twice."
            )
        needs = tuple(name for _, name, _, _ in pieces if name and number % 2)
        for literal, name, _, _ in pieces:
            parts += [Part(literal, None, needs)] * bool(literal) + [Part("", name, needs)] * bool(name)
    if not any(part.field for part in parts):
        raise TokenloomError(f"The template {template!r} names no field. Put one in braces, such as {{question}}.")
    return parts


def join_columns(sources: list[Array], starts: Array, lengths: Array) -> Ragged:
    """For each row, a span of each source, joined. `starts` and `lengths` have the shape (rows, sources)."""
    places = offsets_of(lengths.ravel())
    joined = np.empty(places[-1], np.uint8)
    for index, source in enumerate(sources):
        copy_spans(source, starts[:, index], lengths[:, index], joined, places[index : -1 : len(sources)])
    return Ragged(joined, places[:: len(sources)].copy())


class PromptRecipe:
    """A token that covers any character of the completion carries loss, and so does the end token."""

    def __init__(self, tokenizer: Tokenizer, ends: Ends, prompt: str, completion: str, learn_all: bool) -> None:
        self._prompt, self._completion, self._learn_all = parse_template(prompt), parse_template(completion), learn_all
        parts = self._prompt + self._completion
        always = [part.field for part in parts if part.field and not part.needs]
        names = dict.fromkeys([*always, *(part.field for part in parts if part.field)])
        self.fields: tuple[Field, ...] = tuple(
            Field(name, required=name in always, flag="--prompt and --completion") for name in names
        )
        templated = any(special_pattern(tokenizer).search(part.literal) for part in parts)
        self.tokenizer = Tokenizer.of(tokenizer, parse_special=templated or None)
        self._marker = Marker(self.tokenizer, guards=templated and not tokenizer.parse_special)
        # A completion that ends as "<|im_end|>\n" has its end token already.
        closing = self._completion[-1].literal.rstrip() if templated and not self._completion[-1].needs else ""
        closed = any(closing.endswith(tokenizer.decode([token])) for token in ends.suffix)
        self._ends = Ends(ends.prefix, [] if closed else ends.suffix, self.tokenizer.parse_special)

    def make(self, records: Records, audit_bytes: int, workers: int) -> Documents:
        names = [wanted.name for wanted in self.fields]
        has_answer = (
            sum(records.columns[names.index(part.field)].texts.lengths for part in self._completion if part.field) > 0
        )
        empties, records = records.places[~np.asarray(has_answer)], records.select(np.asarray(has_answer))
        columns = {name: column.texts for name, column in zip(names, records.columns, strict=False)}
        if self._marker.guards:
            columns = {
                name: utf8.from_strings(list(map(self._marker.guard, utf8.to_strings(texts))))
                for name, texts in columns.items()
            }

        parts, sources = self._prompt + self._completion, []
        starts, lengths = np.zeros((2, len(records), len(parts)), np.int64)
        for index, part in enumerate(parts):
            texts = columns[part.field] if part.field else utf8.from_bytes(part.literal.encode())
            sources.append(texts.values)
            starts[:, index], lengths[:, index] = texts.offsets[:-1], texts.lengths
            for name in part.needs:
                lengths[columns[name].lengths == 0, index] = 0
        joined = join_columns(sources, starts, lengths)
        unlearned = lengths[:, : 0 if self._learn_all else len(self._prompt)].sum(axis=1)
        marked = self._marker.encode(joined, joined.offsets[:-1] + unlearned, joined.offsets[1:], audit_bytes, workers)
        ids, mask = self._ends.wrap(*marked, learn_prefix=self._learn_all)
        assert mask is not None
        return with_loss(ids, mask, sources_of(records, self.fields), empties)
