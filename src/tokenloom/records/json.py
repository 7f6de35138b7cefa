"""JSON Lines, a JSON array, or objects one after another. Python's `json` only words the errors."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from tokenloom.kernels import tables
from tokenloom.kernels.loader import Kernel
from tokenloom.ragged import Array, Ragged
from tokenloom.records.records import (
    SKIP_REMEDY,
    WHOLE_RECORD,
    Block,
    Context,
    Field,
    Records,
    assemble,
    field_names,
    missing_field,
    not_text,
    not_utf8,
)
from tokenloom.records.text import line_blocks
from tokenloom.records.window import Window

_extract_field = Kernel("json.extract_field")
_find_values = Kernel("json.find_values")
_SLACK = 192
_MOST_VALUES = 1 << 18
_TOO_DEEP = f"the JSON is nested more than {tables.JSON_DEPTH} levels deep"


def is_line_by_line(head: bytes, declared: bool) -> bool:
    """Whether a file holds a record on each line. `declared` means that its name says so."""
    first = head.removeprefix(b"\xef\xbb\xbf").lstrip().partition(b"\n")[0].partition(b"\r")[0].rstrip()
    if declared:
        return not re.match(rb'\{$|\[\s*($|[{"])', first)
    return not (first.startswith(b"[") or first.endswith((b"{", b"[", b",")))


def read_json_lines(context: Context, window: Window) -> Iterator[Block]:
    # A string among objects is more likely a stray line of one than a record.
    return line_blocks(context, window, partial(_parse, bare=window.head.lstrip().startswith(b'"')))


def read_json_values(context: Context, window: Window) -> Iterator[Block]:
    """Broken syntax always stops this reader: past it, nothing says where the next record starts."""
    in_array = window.head.lstrip().startswith(b"[")
    if in_array:
        window.take(window.head.index(b"[") + 1, np.empty(0), window.line_ends())
    items = carried = 0
    while True:
        data, closers, room = window.data, _stack(), min(len(window.data) // 2 + 2, _MOST_VALUES)
        starts, ends, commas = np.empty(room, np.int64), np.empty(room, np.int64), np.zeros(room, np.uint8)
        commas[0] = carried
        count = _find_values(data, closers, np.empty(len(data) + _SLACK, np.uint8), starts, ends, commas)
        count -= (is_full := count == room)
        # Near the end, a value may only seem whole or broken. The longest escape has 12 bytes.
        unsure = not window.done and ends[count] > len(data) - 12
        count -= bool(unsure and count and ends[count - 1] > len(data) - 12)
        faults = np.flatnonzero(commas[:count] != (items + np.arange(count) > 0)) if in_array else ()
        count = int(min(faults, default=count))
        carried = commas[count]
        stop = starts[count]
        taken, lines = window.take(stop, starts[:count], window.line_ends())
        places = context.places(lines, items + np.arange(1, count + 1) if in_array else 0)
        items += count
        yield Block(
            partial(_parse, context, taken, starts[:count].copy(), ends[:count].copy(), places),
            len(taken),
            window.progress(),
        )
        if len(faults) or not (unsure or is_full):
            break
        if unsure:
            window.extend()
    closed = in_array and window.data[:1].tobytes() == b"]"
    if len(faults) or (closed and carried):
        cause = f"{'there is an extra comma' if carried else 'a comma is missing'} before "
        cause += "the closing bracket" if closed else f"item {items + 1}"
        raise window.error(f"not valid JSON ({cause})", "Check that no record was lost here, and fix the comma.")
    if not closed and (in_array or len(window.data)):
        cause = _TOO_DEEP if closers[-1] else _syntax_error(bytes(window.data[: ends[count] - stop + 64]))
        remedy = "Fix the file: nothing can be skipped here. For a record on each line, pass --format jsonl or text."
        raise window.error(f"item {items + 1}: {cause}", remedy, min(ends[count] - stop, len(window.data) - 1))
    window.take(int(closed), np.empty(0), np.empty(0))
    _expect_nothing_more(window)


def _expect_nothing_more(window: Window) -> None:
    while not (rest := window.data.tobytes()).strip() and not window.done:
        window.take(len(rest), np.empty(0), window.line_ends())
        window.extend()
    if rest.strip():
        remedy = "Give one array of records, or one object on each line."
        raise window.error("there is more after the JSON array", remedy, len(rest) - len(rest.lstrip()))


def _stack() -> Array:
    return np.zeros(tables.JSON_DEPTH + 1, np.uint8)


def _parse(context: Context, data: Array, starts: Array, ends: Array, places: Array, bare: bool = True) -> Records:
    def extract(wanted: Field) -> tuple[Ragged, Array]:
        if wanted is WHOLE_RECORD:
            return Ragged.from_spans(data, starts, ends - starts), np.full(len(starts), tables.FOUND, np.uint8)
        name = np.frombuffer(wanted.name.encode(), np.uint8)
        out, offsets = np.empty(len(data) + _SLACK, np.uint8), np.zeros(len(starts) + 1, np.int64)
        outcomes = np.empty(len(starts), np.uint8)
        is_first = bare and wanted is context.options.fields[0]
        _extract_field(data, starts, ends, name, wanted.text, is_first, _stack(), out, offsets, outcomes)
        return Ragged(out[: offsets[-1]], offsets), outcomes

    def explain(row: int, wanted: Field, outcome: int) -> tuple[str, str]:
        raw = data[starts[row] : ends[row]].tobytes()
        if outcome == tables.TOO_DEEP:
            return _TOO_DEEP, SKIP_REMEDY
        if outcome == tables.MALFORMED:
            return not_utf8(context, raw) or (_syntax_error(raw), SKIP_REMEDY)
        record = json.loads(raw.decode("utf-8-sig", "replace"), parse_int=float)
        if not isinstance(record, dict):
            return (f"the record is {describe(record)}, not an object with the field {wanted.name!r}", SKIP_REMEDY)
        if outcome == tables.MISSING:
            return missing_field(wanted, field_names(record))
        return not_text(wanted, describe(look_up(record, wanted.name)))

    return assemble(context, places, map(extract, context.options.fields), explain)


def _syntax_error(raw: bytes) -> str:
    text = raw.decode("utf-8-sig", "replace")
    try:
        json.loads(text, parse_int=float)
    except json.JSONDecodeError as error:
        if text.strip():
            near = text[max(0, error.pos - 20) : error.pos + 20]
            return f"not valid JSON ({error.msg.removesuffix(' at')}, near {near!r})"
    return "not valid JSON (the file is cut short)"


def describe(value: object) -> str:
    kinds = {
        bool: "true or false",
        int: "a number",
        float: "a number",
        list: "a list",
        dict: "an object",
        str: "a string",
    }
    return kinds.get(type(value), f"a {type(value).__name__}")


def look_up(record: Any, name: str) -> Any:
    """The value of a dotted name, as the kernel finds it. Raises KeyError if there is none."""
    if name in record:
        return record[name]
    for key, inner in reversed(list(record.items())):
        if name.startswith(f"{key}.") and (inner is None or hasattr(inner, "items")):
            return None if inner is None else look_up(inner, name[len(key) + 1 :])
    raise KeyError(name)
