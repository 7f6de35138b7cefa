"""CSV and TSV. Every cell is text, byte for byte."""

import json
from collections.abc import Iterator
from functools import partial

import numpy as np

from tokenloom.errors import InputError
from tokenloom.kernels import tables
from tokenloom.kernels.loader import Kernel
from tokenloom.ragged import Array, Ragged, offsets_of
from tokenloom.records.csv_header import Table, column_of, find_table
from tokenloom.records.records import WHOLE_RECORD, Block, Context, Field, assemble, missing_field
from tokenloom.records.window import CR, Window

_extract_column = Kernel("csv.extract_column")
_QUOTE_REMEDY = 'Double a quote inside a cell (""), or pass --no-quotes if quotes mean nothing in this file.'


def read_csv(context: Context, window: Window, usual_delimiter: str) -> Iterator[Block]:
    if window.done and not window.data.tobytes().strip():
        return
    table = find_table(context, window.head, usual_delimiter)
    if table.body and window.head[table.body - 1] == CR:
        window.newline = CR  # for counting lines; a cell may still hold an LF
    window.take(table.body, np.empty(0), window.line_ends())
    columns = [column_of(context, table.names, wanted, window.line - 1) for wanted in context.options.fields]
    is_whole = context.options.fields[-1] is WHOLE_RECORD
    if is_whole:
        columns[-1:] = range(len(table.names))

    def explain(row: int, wanted: Field, outcome: int) -> tuple[str, str]:
        if outcome == tables.MISSING:
            return missing_field(wanted, table.names)
        if outcome == tables.MALFORMED:
            return "a cell goes on after its closing quote", _QUOTE_REMEDY
        return (
            f"the row does not have {len(table.names)} cell(s) divided by {table.delimiter!r}",
            "Quote any cell that holds the delimiter or a line break, name another --delimiter, "
            "or pass --on-error skip.",
        )

    while True:
        # Where a row ends depends on every quote before it, so this is done in order, not by the workers.
        line_ends = window.line_ends()
        room = len(line_ends) + 1
        found = [_extract(window.data, table, context.options.quotes, column, room) for column in columns]
        starts = found[0][2]
        taken, lines = window.take(starts[-1], starts[:-1], line_ends)
        _check_long_rows(context, table, taken, starts, np.append(lines, window.line), found[0][1])
        fields = [cells[:2] for cells in found]
        if is_whole:
            fields[-len(table.names) :] = [as_objects(table.names, fields[-len(table.names) :])]
        parse = partial(assemble, context, context.places(lines), fields, explain)
        yield Block(parse, len(taken), window.progress())
        if len(starts) > room:
            continue
        if window.done:
            break
        window.extend()
    if len(window.data):
        raise window.error("a quote is never closed", _QUOTE_REMEDY)


def as_objects(names: list[str], columns: list[tuple[Ragged, Array]]) -> tuple[Ragged, Array]:
    """Each row as JSON. A name that recurs gets its column's number, and a byte that is not UTF-8 stays as it is."""
    keys = [f"{name}.{number + 1}" if name in names[:number] else name for number, name in enumerate(names)]
    cells = ([bytes(cell).decode(errors="surrogateescape") for cell in texts] for texts, _ in columns)
    rows = [json.dumps(dict(zip(keys, row, strict=True)), ensure_ascii=False) for row in zip(*cells, strict=True)]
    data = [row.encode(errors="surrogateescape") for row in rows]
    return Ragged(np.frombuffer(b"".join(data), np.uint8), offsets_of(np.array(list(map(len, data))))), columns[0][1]


def _check_long_rows(context: Context, table: Table, data: Array, starts: Array, lines: Array, outcomes: Array) -> None:
    """A stray quote swallows the rows after it, and they must not vanish as part of one record."""
    is_long = np.diff(lines) > 1
    suspects = is_long & (outcomes == tables.MALFORMED)
    # Most TSV files do not quote at all. Naming the delimiter vouches that this one does.
    if table.delimiter == "\t" and not context.options.delimiter and len(table.names) > 1:
        for row in np.flatnonzero(is_long):
            parts = data[starts[row] : starts[row + 1]].tobytes().splitlines()
            suspects[row] |= all(part.count(b"\t") == len(table.names) - 1 for part in parts)
    for row in np.flatnonzero(suspects)[:1]:
        cause = f"a quote here runs on to line {lines[row + 1] - 1}, over what may be other rows"
        confirm = " If the cell is meant so, pass --delimiter tab." * bool(outcomes[row] != tables.MALFORMED)
        raise InputError(context.path, int(lines[row]), cause, _QUOTE_REMEDY + confirm)


def _extract(data: Array, table: Table, quotes: bool, column: int, room: int) -> tuple[Ragged, Array, Array]:
    out, outcomes = np.empty(len(data) + 64, np.uint8), np.empty(room, np.uint8)
    offsets, starts = np.zeros(room + 1, np.int64), np.zeros(room + 1, np.int64)
    rows = _extract_column(
        data, ord(table.delimiter), quotes, table.spaced, len(table.names), column, out, offsets, starts, outcomes
    )
    for row in np.flatnonzero(outcomes[:rows] == tables.RAGGED):
        if data[starts[row] : starts[row + 1]].tobytes().isspace():
            outcomes[row] = tables.BLANK
    if column < 0:
        outcomes[outcomes == tables.FOUND] = tables.MISSING
    return Ragged(out[: offsets[rows]], offsets[: rows + 1]), outcomes[:rows], starts[: rows + 1]
