"""An input file as a flat sequence of entries: one for each line that its `.out` will have."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from heapq import merge
from operator import itemgetter
from typing import Any, NamedTuple

from tokenloom import utf8
from tokenloom.errors import InputError
from tokenloom.inference.rows import input_columns
from tokenloom.records.records import WHOLE_RECORD, Context, ReadOptions, Records
from tokenloom.records.whole import read_whole


class Entry(NamedTuple):
    text: str
    columns: dict[str, Any]  # those of the input to write beside the result
    error: dict[str, Any] | None  # stands in for the result of a broken record
    size: float  # its share of the file as stored


@dataclass
class EntryReader:
    options: ReadOptions
    keep: list[str]
    skip: bool
    notes: list[str] = field(default_factory=list)

    @property
    def _joins(self) -> bool:
        return WHOLE_RECORD in self.options.fields

    def _records(self, path: str, notes: list[str]) -> Iterator[tuple[Records, int]]:
        return read_whole(Context(path, 0, self.options, notes), skip=self.skip)

    def _columns(self, records: Records) -> list[dict[str, Any]]:
        if not self._joins:
            return [{}] * len(records)
        pairs = zip(*(utf8.to_strings(column.texts) for column in records.columns), strict=True)
        return [input_columns(whole, text, self.options.fields[0].name, self.keep) for text, whole in pairs]

    def check(self, path: str) -> list[str]:
        """Read a file through, which is far quicker than a model, so that no bad record is met hours into it.

        Returns the names of the columns to join.
        """
        names: dict[str, Any] = {}
        count = 0
        for records, _ in self._records(path, self.notes):
            count += len(records)
            for columns in self._columns(records) if self._joins else ():
                names |= columns
        if absent := [name for name in self.keep if count and name not in names]:
            raise InputError(path, None, f"no record has the field {absent[0]!r}", "Check --keep.")
        return self.keep or list(names)

    def entries(self, path: str) -> Iterator[Entry]:
        for records, size in self._records(path, []):
            share = size / max(1, len(records) + len(records.problems))
            texts, places = utf8.to_strings(records.columns[0].texts), records.places.tolist()
            good = (
                Entry(text, columns, None, share) for text, columns in zip(texts, self._columns(records), strict=True)
            )
            bad = ((bad[:3], Entry("", {}, {"error": bad.cause, "line": bad.line}, share)) for bad in records.problems)
            yield from map(itemgetter(1), merge(zip(places, good, strict=True), bad, key=itemgetter(0)))
