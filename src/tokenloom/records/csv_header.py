"""Work out a CSV file's delimiter and header from its first rows."""

import contextlib
import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from tokenloom.errors import InputError
from tokenloom.records.records import Context, ReadOptions, missing_field, not_utf8

HEAD_ROWS = 30
_DELIMITERS = ",;\t|"


class Table(NamedTuple):
    delimiter: str
    names: list[str]
    spaced: bool  # a space follows each delimiter, and is no part of the cell
    body: int  # the byte at which the records start


class _Row(NamedTuple):
    cells: list[str]
    line: int
    end: int


def _rows(head: bytes, delimiter: str, options: ReadOptions) -> list[_Row]:
    lines, end = head.splitlines(keepends=True), 0

    def decoded() -> Iterator[str]:
        nonlocal end
        for line in lines:
            end += len(line)
            yield line.decode(errors="replace")

    reader = csv.reader(decoded(), delimiter=delimiter, quoting=csv.QUOTE_MINIMAL if options.quotes else csv.QUOTE_NONE)
    rows: list[_Row] = []
    with contextlib.suppress(csv.Error):  # a cell past that module's limit is no header
        rows.extend(
            islice((_Row(cells, reader.line_num, end) for cells in reader if "".join(cells).strip()), HEAD_ROWS)
        )
    return rows


def matching_columns(names: list[str], wanted: str) -> list[int]:
    """The columns with exactly this name, or else with it in another case or with spaces around."""
    exact = [index for index, name in enumerate(names) if name == wanted]
    return exact or [
        index for index, name in enumerate(names) if name.strip(' \t"\xa0').casefold() == wanted.strip().casefold()
    ]


def find_header(head: bytes, options: ReadOptions, usual: str) -> tuple[str, list[_Row]] | None:
    """The delimiter, and the rows up to the first that names the wanted field."""
    found = []
    for delimiter in options.delimiter or dict.fromkeys(usual + _DELIMITERS):
        rows = _rows(head, delimiter, options)
        for index, row in enumerate(rows):
            if matching_columns(row.cells, options.fields[0].name):
                found.append((delimiter, rows[: index + 1]))
                break
    return min(found, key=lambda hit: (hit[1][-1].line, -len(hit[1][-1].cells)), default=None)


def find_table(context: Context, head: bytes, usual: str) -> Table:
    options = context.options
    if options.header and (header := find_header(head, options, usual)):
        delimiter, (*above, row) = header
        if above:
            _check_title(context, above, row)
            context.note(f"the header is on line {row.line}; the {len(above)} row(s) above it were taken for a title")
        spaced = len(row.cells) > 1 and all(cell.startswith(" ") for cell in row.cells[1:])
        return Table(delimiter, row.cells, spaced, row.end)

    delimiter, rows = _likely_rows(head, options, usual)
    first = max(rows[:5], key=lambda row: len(row.cells)) if options.header else rows[0]
    width = len(first.cells)
    if not options.header:
        if width == 1 and not options.fields[0].name.isdigit():
            return Table(delimiter, [options.fields[0].name], False, 0)
        if not options.fields[0].name.isdigit():
            remedy = f"Pick one by its number, such as --text {width}."
            raise InputError(context.path, first.line, f"there are {width} columns and no header", remedy)
        return Table(delimiter, [str(number) for number in range(1, width + 1)], False, 0)
    if width > 1 or options.named:
        if wrong_bytes := not_utf8(context, head[: first.end]):
            raise InputError(context.path, first.line, *wrong_bytes)
        if not options.named and 2 * sum(len(row.cells) == 1 for row in rows) > len(rows):
            cause = f"most rows have one cell, and this one has {width}"
            raise InputError(context.path, first.line, cause, "Quote it, or pass --format text to read whole lines.")
        cause, remedy = missing_field(options.fields[0], first.cells)
        remedy = (
            remedy.partition(", or pass")[0] + ". Without a header, pass --no-header, or --format text for whole lines."
        )
        raise InputError(context.path, first.line, cause, remedy)
    if re.fullmatch(r"[\w.-]+", word := first.cells[0].strip()):
        remedy = f"Pass --text {word} if it is the header, or --no-header if it is a record."
        raise InputError(context.path, first.line, f"{word!r} could be a header or a record", remedy)
    context.note("one column and no header, so every row is a record")
    return Table(delimiter, [options.fields[0].name], False, 0)


def _check_title(context: Context, above: list[_Row], header: _Row) -> None:
    """Rows that look like the header's own may be records, or the real header, and are not passed over."""

    def filled(row: _Row) -> int:
        return sum(bool(cell.strip()) for cell in row.cells)

    name, rival = context.options.fields[0].name, max(above, key=filled)
    if filled(header) > 1 and filled(rival) >= filled(header):
        cause = missing_field(context.options.fields[0], rival.cells)[0]
        remedy = f"Name one of those with --text. If the header is on line {header.line}, remove the rows above it."
        raise InputError(context.path, rival.line, cause, remedy)
    if filled(header) == 1 and header.line == above[-1].line + 1 and not context.options.named:
        remedy = f"Pass --text {name} if it is the header, or --no-header if every row is a record."
        raise InputError(context.path, header.line, f"{name!r} could be a header under a title, or a record", remedy)


def _likely_rows(head: bytes, options: ReadOptions, usual: str) -> tuple[str, list[_Row]]:
    """With no header to go by, another delimiter wins only if it cuts every row alike."""
    for delimiter in "" if options.delimiter else dict.fromkeys(usual + _DELIMITERS):
        rows = _rows(head, delimiter, options)
        whole = [row for row in rows if row.end < len(head)] or rows
        if len(widths := {len(row.cells) for row in whole}) == 1 and widths != {1}:
            return delimiter, rows
    delimiter = options.delimiter or usual
    return delimiter, _rows(head, delimiter, options) or [_Row(["a long record"], 1, 0)]
