"""What a recipe is, and what it makes."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from tokenloom.ragged import Array, Ragged
from tokenloom.records.records import Field, Records
from tokenloom.tokenizer.tokenizer import Tokenizer


@dataclass
class Documents:
    ids: Ragged
    mask: Ragged | None  # true on the tokens to learn; None for plain text
    sources: Records  # a row for each document, with only the kept columns
    empties: Array  # the places of records with no text, or nothing to learn
    remarks: Counter[str] = field(default_factory=Counter)  # how many records each is true of


class Recipe(Protocol):
    tokenizer: Tokenizer
    fields: tuple[Field, ...]  # a record's first columns; any after them are kept in the source map

    def make(self, records: Records, audit_bytes: int, workers: int) -> Documents: ...


def sources_of(records: Records, fields: tuple[Field, ...]) -> Records:
    return replace(records, columns=records.columns[len(fields) :])


@dataclass(frozen=True)
class Ends:
    """The tokens around a document. `spelled` says that a text may hold them itself, and must not get them twice."""

    prefix: list[int]
    suffix: list[int]
    spelled: bool

    def wrap(
        self, ids: Ragged, mask: Ragged | None = None, *, learn_prefix: bool = False
    ) -> tuple[Ragged, Ragged | None]:
        if self.spelled:
            starts, stops, values = ids.offsets[:-1].copy(), ids.offsets[1:].copy(), np.append(ids.values, 0)
            for token in self.suffix:
                stops -= (stops > starts) & (values[stops - 1] == token)
            for token in self.prefix:
                starts += (stops > starts) & (values[starts] == token)
            ids = Ragged.from_spans(ids.values, starts, stops - starts)
            mask = None if mask is None else Ragged.from_spans(mask.values, starts, stops - starts)
        wrapped = ids.wrap(self.prefix, self.suffix)
        return wrapped, None if mask is None else mask.wrap(
            [learn_prefix] * len(self.prefix), [True] * len(self.suffix)
        )


def with_loss(ids: Ragged, mask: Ragged, sources: Records, empties: Array) -> Documents:
    """Documents, less those with nothing to learn. A first token is never a target, so it does not count."""
    targets = np.append(mask.values, False)
    targets[mask.offsets] = False
    useful = np.logical_or.reduceat(targets, mask.offsets)[:-1]
    if useful.all():
        return Documents(ids, mask, sources, empties)
    empties = np.concatenate([empties, sources.places[~useful]])
    return Documents(ids.take(useful), mask.take(useful), sources.select(useful), empties)
