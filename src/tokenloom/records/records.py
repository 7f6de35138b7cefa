"""What is asked of a reader, and what it gives."""

import codecs
import difflib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tokenloom import utf8
from tokenloom.errors import InputError, TokenloomError
from tokenloom.kernels import tables
from tokenloom.ragged import Array, Ragged

# `item` counts from 1 within a JSON array, whose records may share a line. Elsewhere it is 0.
PLACE = np.dtype([("file", np.int32), ("line", np.int64), ("item", np.int64)])
NOT_UTF8 = tables.RAGGED + 1
SKIP_REMEDY = "Fix the record, or pass --on-error skip to list it and go on."
ENCODING_REMEDY = "Save the file as UTF-8, or name its encoding, such as --encoding cp1252 or --encoding utf-16."

_REASONS = {
    tables.MISSING: "missing field",
    tables.NOT_TEXT: "not text",
    tables.MALFORMED: "malformed",
    tables.TOO_DEEP: "malformed",
    tables.RAGGED: "malformed",
    NOT_UTF8: "not UTF-8",
}


class Field(NamedTuple):
    """A field to read, by dotted name. Unless it must be `text`, any other value is read as its JSON."""

    name: str
    text: bool = True
    required: bool = True
    flag: str | None = "--text"  # how the user names it; None for one that is read only in case it is there


# Asked for after all other fields, and read as the JSON of the record itself. A line of plain text gives null.
WHOLE_RECORD = Field("", text=False, required=False, flag=None)


@dataclass(frozen=True)
class ReadOptions:
    fields: tuple[Field, ...]
    named: bool = True  # the user named the first field, so a file without it is an error
    format: str | None = None  # if the user named it
    header: bool = True
    delimiter: str | None = None
    quotes: bool = True
    encoding: str | None = None
    per_file: bool = False
    sheet: str | None = None


def listed_names(names: Sequence[str] | str) -> list[str]:
    """Fields' names, from a list or from "id,url"."""
    return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else list(names)


def checked_delimiter(delimiter: str | None) -> str | None:
    delimiter = "\t" if delimiter in ("\\t", "tab") else delimiter
    if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n\0'):
        raise TokenloomError(f"The delimiter is {delimiter!r}. Give one ASCII character, or `tab`.")
    return delimiter


def checked_encoding(encoding: str | None) -> str | None:
    try:
        name = codecs.lookup(encoding or "utf-8").name
        "".encode(name)
    except LookupError:
        raise TokenloomError(f"There is no encoding {encoding!r}. Give one such as cp1252 or utf-16.") from None
    return None if name.startswith("utf-8") else name


class Column(NamedTuple):
    texts: Ragged
    nulls: Array


class Problem(NamedTuple):
    """A record that cannot be used."""

    file: int
    line: int
    item: int
    reason: str
    cause: str
    remedy: str

    def error(self, path: str) -> InputError:
        return InputError(path, self.line, f"item {self.item}: " * bool(self.item) + self.cause, self.remedy)


@dataclass
class Records:
    places: Array
    columns: list[Column]  # one for each field asked for
    problems: list[Problem] = field(default_factory=list)
    repaired: int = 0  # records in which half a surrogate pair became U+FFFD
    lacking: dict[str, str] = field(default_factory=dict)  # optional fields that no row has, and the wording

    def __len__(self) -> int:
        return len(self.places)

    @classmethod
    def concat(cls, parts: Sequence["Records"]) -> "Records":
        if len(parts) == 1:
            return parts[0]
        columns = [
            Column(Ragged.concat(texts for texts, _ in same), np.concatenate([nulls for _, nulls in same]))
            for same in zip(*(part.columns for part in parts), strict=True)
        ]
        problems = [problem for part in parts for problem in part.problems]
        places = np.concatenate([part.places for part in parts], dtype=PLACE)
        return cls(places, columns, problems, sum(part.repaired for part in parts))

    def select(self, wanted: Array) -> "Records":
        """The rows under a mask."""
        if wanted.all():
            return self
        columns = [Column(_select(texts, wanted), nulls[wanted]) for texts, nulls in self.columns]
        return Records(self.places[wanted], columns, self.problems, self.repaired, self.lacking)


def _select(texts: Ragged, wanted: Array) -> Ragged:
    if texts.lengths[~wanted].any():
        return texts.take(wanted)
    return Ragged(texts.values, texts.offsets[np.append(wanted, True)])


class Block(NamedTuple):
    """Bytes that have been read in order, and that any thread may now parse."""

    parse: Callable[[], Records]
    size: int  # in memory
    progress: int  # of the input as stored


@dataclass
class Context:
    """Which input a reader is on, and where it leaves remarks for the summary."""

    path: str
    file: int
    options: ReadOptions
    notes: list[str]
    survey: tuple[str, int] | None = None  # the digest and line count of all that was read, if a reader knows them

    def note(self, remark: str) -> None:
        self.notes.append(f"{self.path}: {remark}")

    def places(self, lines: Array, items: Array | int = 0) -> Array:
        places = np.empty(len(lines), PLACE)
        places["file"], places["line"], places["item"] = self.file, lines, items
        return places


Explain = Callable[[int, Field, int], tuple[str, str]]


def assemble(context: Context, places: Array, found: Iterable[tuple[Ragged, Array]], explain: Explain) -> Records:
    """Make `Records` from each field's texts and outcomes. `explain` gives a bad row's cause and remedy."""
    usable, repaired = np.ones(len(places), bool), np.zeros(len(places), bool)
    columns, problems, lacking = [], [], {}
    for wanted, (texts, outcomes) in zip(context.options.fields, found, strict=True):
        if not wanted.required:
            missing = outcomes == tables.MISSING
            if wanted.flag and missing.any() and missing[usable].all():
                lacking[wanted.name] = explain(int(missing.argmax()), wanted, tables.MISSING)[0]
            outcomes[missing] = tables.ABSENT
        invalid = [row for row in utf8.invalid_rows(texts) if outcomes[row] not in _REASONS]
        outcomes[invalid] = NOT_UTF8
        for row in np.flatnonzero((outcomes >= tables.MISSING) & usable).tolist():
            outcome = int(outcomes[row])
            why = not_utf8(context, bytes(texts[row]), f"the field {wanted.name!r}") if outcome == NOT_UTF8 else None
            file, line, item = places[row].tolist()
            problems.append(Problem(file, line, item, _REASONS[outcome], *why or explain(row, wanted, outcome)))
        usable &= (outcomes < tables.MISSING) & (outcomes != tables.BLANK)
        repaired |= outcomes == tables.REPAIRED
        columns.append(Column(texts, outcomes == tables.ABSENT))
    return Records(places, columns, sorted(problems), int((repaired & usable).sum()), lacking).select(usable)


def not_utf8(context: Context, data: bytes, what: str = "the text") -> tuple[str, str] | None:
    try:
        data.decode()
    except UnicodeDecodeError as error:
        if context.options.encoding:
            return f"{what} is not valid {context.options.encoding}", "Give the file's real encoding with --encoding."
        return f"{what} is not UTF-8 (byte 0x{data[error.start]:02x})", ENCODING_REMEDY
    return None


def missing_field(wanted: Field, present: Sequence[str]) -> tuple[str, str]:
    shown = ", ".join(repr(name[:60]) for name in present[:30]) + ", …" * (len(present) > 30)
    close = difflib.get_close_matches(wanted.name, present, 1)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    cause = f"there is no field {wanted.name!r}; the fields are: {shown or 'none'}"
    return cause, f"{guess}Name the field with {wanted.flag}, or pass --on-error skip if only some records lack it."


def not_text(wanted: Field, kind: str) -> tuple[str, str]:
    remedy = "Name a field that holds text, or pass --on-error skip."
    remedy += " If this list holds the records, save it as a file of its own." * (kind == "a list")
    return (
        f"the field {wanted.name!r} holds {kind}, not text",
        remedy,
    )


def field_names(record: object, prefix: str = "", depth: int = 3) -> list[str]:
    """The dotted names in a nested dict."""
    if not isinstance(record, dict) or not depth:
        return []
    return [
        name
        for key, value in record.items()
        for name in field_names(value, f"{prefix}{key}.", depth - 1) or [f"{prefix}{key}"]
    ]
