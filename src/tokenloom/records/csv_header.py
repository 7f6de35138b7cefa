"""Work out a CSV file's delimiter and header from its first rows. A workbook's header follows the same rules."""

import contextlib
import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from tokenloom.errors import InputError
from tokenloom.records.records import WHOLE_RECORD, Context, Field, ReadOptions, missing_field, not_utf8

HEAD_ROWS = 30
_DELIMITERS = ",;\t|"


class Table(NamedTuple):
    delimiter: str
    names: list[str]
    spaced: bool  # a space follows each delimiter, and is no part of the cell
    body: int  # the byte at which the records start


class Row(NamedTuple):
    cells: list[str]
    line: int
    end: int = 0  # in bytes


def _rows(head: bytes, delimiter: str, options: ReadOptions) -> list[Row]:
    lines, end = head.splitlines(keepends=True), 0

    def decoded() -> Iterator[str]:
        nonlocal end
        for line in lines:
            end += len(line)
            yield line.decode(errors="replace")

    reader = csv.reader(decoded(), delimiter=delimiter, quoting=csv.QUOTE_MINIMAL if options.quotes else csv.QUOTE_NONE)
    rows: list[Row] = []
    with contextlib.suppress(csv.Error):  # a cell past that module's limit is no header
        rows.extend(islice((Row(cells, reader.line_num, end) for cells in reader if "".join(cells).strip()), HEAD_ROWS))
    return rows


def matching_columns(names: list[str], wanted: str) -> list[int]:
    """The columns with exactly this name, or else with it in another case or with spaces around."""
    exact = [index for index, name in enumerate(names) if name == wanted]
    return exact or [
        index for index, name in enumerate(names) if name.strip(' \t"\xa0').casefold() == wanted.strip().casefold()
    ]


def column_of(context: Context, names: list[str], wanted: Field, line: int) -> int:
    """The field's column, or -1. `line` is the header's."""
    matches = [] if wanted is WHOLE_RECORD else matching_columns(names, wanted.name)
    if len(matches) > 1:
        raise InputError(context.path, line, f"{len(matches)} columns are named {wanted.name!r}", "Rename all but one.")
    if not matches and wanted.required:
        raise InputError(context.path, max(line, 1), *missing_field(wanted, names))
    return matches[0] if matches else -1


def up_to_header(rows: list[Row], options: ReadOptions) -> list[Row]:
    """The rows up to the first that names the wanted field. Empty if none does."""
    named = (count for count, row in enumerate(rows, 1) if matching_columns(row.cells, options.fields[0].name))
    return rows[: next(named, 0)]


def find_header(head: bytes, options: ReadOptions, usual: str) -> tuple[str, list[Row]] | None:
    """The delimiter, and the rows up to the header."""
    found = [
        (delimiter, rows)
        for delimiter in options.delimiter or dict.fromkeys(usual + _DELIMITERS)
        if (rows := up_to_header(_rows(head, delimiter, options), options))
    ]
    return min(found, key=lambda hit: (hit[1][-1].line, -len(hit[1][-1].cells)), default=None)


def find_table(context: Context, head: bytes, usual: str) -> Table:
    options = context.options
    if options.header and (header := find_header(head, options, usual)):
        row = pass_title(context, header[1])
        spaced = len(row.cells) > 1 and all(cell.startswith(" ") for cell in row.cells[1:])
        return Table(header[0], row.cells, spaced, row.end)

    delimiter, rows = _likely_rows(head, options, usual)
    first = _likely_header(rows)
    if options.header and (len(first.cells) > 1 or options.named):
        if wrong_bytes := not_utf8(context, head[: first.end]):
            raise InputError(context.path, first.line, *wrong_bytes)
        if not options.named and 2 * sum(len(row.cells) == 1 for row in rows) > len(rows):
            cause = f"most rows have one cell, and this one has {len(first.cells)}"
            raise InputError(context.path, first.line, cause, "Quote it, or pass --format text to read whole lines.")
    names = names_without_header(context, rows, "--no-header, or --format text for whole lines")
    return Table(delimiter, names, False, 0)


def pass_title(context: Context, rows: list[Row]) -> Row:
    """Given the rows up to the header, return the header."""
    *above, header = rows
    if above:
        _check_title(context, above, header)
        context.note(f"the header is on line {header.line}; the {len(above)} row(s) above it were taken for a title")
    return header


def names_without_header(context: Context, rows: list[Row], flags: str = "--no-header") -> list[str]:
    """The columns' names where every row is a record. Unless the user said so, that must be beyond doubt."""
    options, wanted = context.options, context.options.fields[0]
    first = _likely_header(rows) if options.header else rows[0]
    width = len(first.cells)
    if not options.header:
        if wanted.name.isdigit():
            return [str(number) for number in range(1, width + 1)]
        if width == 1:
            return [wanted.name]
        remedy = f"Pick one by its number, such as --text {width}."
        raise InputError(context.path, first.line, f"there are {width} columns and no header", remedy)
    if width > 1 or options.named:
        cause, remedy = missing_field(wanted, first.cells)
        remedy = f"{remedy.partition(', or pass')[0]}. Without a header, pass {flags}."
        raise InputError(context.path, first.line, cause, remedy)
    if re.fullmatch(r"[\w.-]+", word := first.cells[0].strip()):
        remedy = f"Pass --text {word} if it is the header, or --no-header if it is a record."
        raise InputError(context.path, first.line, f"{word!r} could be a header or a record", remedy)
    context.note("one column and no header, so every row is a record")
    return [wanted.name]


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _likely_header(rows: list[Row]) -> Row:
    """The first of the widest rows, but no title that is only padded to that width."""
    return max(rows[:5], key=lambda row: (len(row.cells), any(row.cells[1:])))


def _check_title(context: Context, above: list[Row], header: Row) -> None:
    """Rows that look like the header's own may be records, or the real header, and are not passed over."""
    name, rival = context.options.fields[0].name, max(above, key=_filled)
    if _filled(header) > 1 and _filled(rival) >= _filled(header):
        cause = missing_field(context.options.fields[0], rival.cells)[0]
        remedy = f"Name one of those with --text. If the header is on line {header.line}, remove the rows above it."
        raise InputError(context.path, rival.line, cause, remedy)
    if _filled(header) == 1 and header.line == above[-1].line + 1 and not context.options.named:
        remedy = f"Pass --text {name} if it is the header, or --no-header if every row is a record."
        raise InputError(context.path, header.line, f"{name!r} could be a header under a title, or a record", remedy)


def _likely_rows(head: bytes, options: ReadOptions, usual: str) -> tuple[str, list[Row]]:
    """With no header to go by, another delimiter wins only if it cuts every row alike."""
    for delimiter in "" if options.delimiter else dict.fromkeys(usual + _DELIMITERS):
        rows = _rows(head, delimiter, options)
        whole = [row for row in rows if row.end < len(head)] or rows
        if len(widths := {len(row.cells) for row in whole}) == 1 and widths != {1}:
            return delimiter, rows
    delimiter = options.delimiter or usual
    return delimiter, _rows(head, delimiter, options) or [Row(["a long record"], 1, 0)]
