"""A sheet of an Excel or OpenDocument workbook, read as its CSV would be. A record's line is its row in the sheet."""

import datetime
from collections.abc import Iterator
from functools import partial
from itertools import dropwhile, islice
from typing import Any, BinaryIO

import numpy as np
from python_calamine import CalamineSheet, CellError

from tokenloom import utf8
from tokenloom.errors import InputError
from tokenloom.kernels import tables
from tokenloom.ragged import Array, Ragged
from tokenloom.records.csv import as_objects
from tokenloom.records.csv_header import HEAD_ROWS, Row, column_of, names_without_header, pass_title, up_to_header
from tokenloom.records.records import WHOLE_RECORD, Block, Context, Field, Records, assemble, missing_field, not_text
from tokenloom.records.sheets import listed, load_sheets
from tokenloom.records.window import BLOCK_BYTES

_MOST_CELLS = 1 << 17

# A row's number, and its cells as the library gives them.
_Cells = tuple[int, list[Any]]


def read_workbook(context: Context, file: BinaryIO, stored_bytes: int) -> Iterator[Block]:
    options = context.options
    sheets = load_sheets(context, file, stored_bytes)
    if not (heads := {name: head for name, sheet in sheets.items() if (head := _head(context, sheet))}):
        return
    chosen = _choose(context, heads)
    if options.header and (rows := up_to_header(heads[chosen], options)):
        names, header_line, _ = pass_title(context, rows)
    else:
        names, header_line = names_without_header(context, heads[chosen]), 0
    columns = [column_of(context, names, wanted, header_line) for wanted in options.fields]
    total, reported = (sheets[chosen].end or (0, 0))[0] + 1, 0
    for block, size in _in_blocks(dropwhile(lambda row: row[0] <= header_line, _rows(context, sheets[chosen]))):
        done = stored_bytes * block[-1][0] // total
        yield Block(partial(_parse, context, names, columns, block), size, done - reported)
        reported = done
    yield Block(partial(_parse, context, names, columns, []), 0, stored_bytes - reported)


def _rows(context: Context, sheet: CalamineSheet) -> Iterator[_Cells]:
    """The rows that hold anything. The library leaves out empty columns on the left, which a column's number counts."""
    is_numbered = not context.options.header and context.options.fields[0].name.isdigit()
    margin = [""] * (sheet.start[1] if sheet.start and is_numbered else 0)
    rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
    for line, cells in enumerate(rows, 1):
        if cells.count("") < len(cells):
            yield line, margin + cells


def _head(context: Context, sheet: CalamineSheet) -> list[Row]:
    rows = (Row(list(map(_shown, cells)), line) for line, cells in _rows(context, sheet))
    return list(islice((row for row in rows if "".join(row.cells).strip()), HEAD_ROWS))


def _choose(context: Context, heads: dict[str, list[Row]]) -> str:
    """The only sheet, or the only one whose header has the wanted field."""
    if len(heads) == 1:
        return next(iter(heads))
    options = context.options
    headed = [name for name, head in heads.items() if options.header and up_to_header(head, options)]
    if len(headed) != 1:
        cause = f"the sheets {listed(headed or list(heads))} could each be meant"
        cause += f", and none has a column {options.fields[0].name!r}" * (options.header and not headed)
        raise InputError(context.path, None, cause, "Name one with --sheet.")
    others = listed([name for name in heads if name not in headed])
    context.note(f"read the sheet {headed[0]!r}; those with no column {options.fields[0].name!r} were not: {others}")
    return headed[0]


def _in_blocks(rows: Iterator[_Cells]) -> Iterator[tuple[list[_Cells], int]]:
    block: list[_Cells] = []
    size = 0
    for row in rows:
        block.append(row)
        size += sum(len(cell) if type(cell) is str else 8 for cell in row[1])
        if size >= BLOCK_BYTES or len(block) * len(row[1]) >= _MOST_CELLS:
            yield block, size
            block, size = [], 0
    if block:
        yield block, size


def _parse(context: Context, names: list[str], columns: list[int], rows: list[_Cells]) -> Records:
    fields = context.options.fields

    def read(column: int, only_text: bool = False) -> tuple[Ragged, Array]:
        cells = [row[column] if column >= 0 else "" for _, row in rows]
        outcomes = np.full(len(rows), tables.FOUND if column >= 0 else tables.MISSING, np.uint8)
        if only_text:  # an error such as #NAME? is often all that is left of a text that began with = or -
            outcomes[[row for row, cell in enumerate(cells) if isinstance(cell, CellError)]] = tables.NOT_TEXT
        return utf8.from_strings(list(map(_shown, cells))), outcomes

    def explain(row: int, wanted: Field, outcome: int) -> tuple[str, str]:
        if outcome == tables.MISSING:
            return missing_field(wanted, names)
        return not_text(wanted, f"the error {_shown(rows[row][1][columns[fields.index(wanted)]])}")

    found = (
        as_objects(names, list(map(read, range(len(names))))) if wanted is WHOLE_RECORD else read(column, wanted.text)
        for wanted, column in zip(fields, columns, strict=True)
    )
    return assemble(context, context.places(np.array([line for line, _ in rows], np.int64)), found, explain)


def _shown(cell: Any) -> str:
    """A cell as a spreadsheet shows it with no number format, and with dates as in ISO 8601."""
    match cell:
        case str():
            return cell
        case bool():
            return str(cell).upper()
        case float():
            return str(int(cell)) if cell.is_integer() and abs(cell) <= 1 << 53 else f"{cell:.15g}"
        case datetime.timedelta():
            minutes, seconds = divmod(round(abs(cell.total_seconds())), 60)
            return "-" * (cell.days < 0) + f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case CellError():
            return cell.value
    return str(cell)
