"""Check JSON and pull one field out of each record, making no Python objects.

This accepts what Python's `json` does. A function that reads returns the position after what it read,
or the complement of the position where it failed.
"""

import numpy as np

from tokenloom.kernels import tables
from tokenloom.kernels.language import Array, compiled, inlined
from tokenloom.kernels.unicode import put_char
from tokenloom.kernels.vectors import (
    between,
    copy_bytes,
    equal,
    load_block,
    load_pair,
    low_bits,
    lowest_bit,
    store_block,
)

QUOTE, BACKSLASH, COMMA, COLON, DOT, MINUS, PLUS, ZERO, NINE = b'"\\,:.-+09'
OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY, LETTER_E, LETTER_N, LETTER_U = b"{}[]enu"
BOM = 0xBFBBEF

UNESCAPED = np.zeros(256, np.int64)
UNESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
HEX = np.full(256, -1, np.int64)
HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
WORDS = np.array(
    [(int.from_bytes(word, "little"), len(word)) for word in (b"null", b"true", b"false", b"NaN", b"Infinity")]
)


@inlined
def _peek(text: Array, at: int, end: int) -> int:
    return int(text[at]) if at < end else 0


@compiled
def _skip_space(text: Array, at: int, end: int) -> int:
    while at < end and text[at] <= 32 and 0x100002600 >> text[at] & 1:  # space, tab, LF or CR
        at += 1
    return at


@inlined
def _read_unit(text: Array, at: int, end: int) -> int:
    """The value of the \\uXXXX at `at`, or a negative number."""
    if at + 6 > end or text[at] != BACKSLASH or text[at + 1] != LETTER_U:
        return -1
    return int(HEX[text[at + 2]] << 12 | HEX[text[at + 3]] << 8 | HEX[text[at + 4]] << 4 | HEX[text[at + 5]])


@compiled
def _read_string(text: Array, at: int, end: int, out: Array, size: int) -> tuple[int, int, bool]:
    """Append the string whose quote is at `at` to `out`. Also returns its new size, and if it was repaired."""
    at += 1
    repaired = False
    while at < end:
        base = at
        block = load_block(text, base)
        marks = (equal(block, QUOTE) | equal(block, BACKSLASH) | between(block, 0, 31)) & low_bits(end - base)
        while marks:
            mark = base + lowest_bit(marks)
            store_block(out, size, load_block(text, at))
            size += mark - at
            if text[mark] == QUOTE:
                return mark + 1, size, repaired
            plain = UNESCAPED[_peek(text, mark + 1, end)]
            if plain and text[mark] == BACKSLASH:
                out[size] = plain
                size += 1
                at = mark + 2
            else:
                char = _read_unit(text, mark, end)
                if char < 0:
                    return ~mark, size, repaired
                at = mark + 6
                if 0xD800 <= char < 0xE000:
                    low = _read_unit(text, at, end)
                    if char < 0xDC00 <= low < 0xE000:
                        char = 0x10000 + (char - 0xD800 << 10) + low - 0xDC00
                        at += 6
                    else:
                        char, repaired = 0xFFFD, True
                size = put_char(out, size, char)
            marks &= ~low_bits(at - base)
        if at < base + 64:
            store_block(out, size, load_block(text, at))
            size += base + 64 - at
            at = base + 64
    return ~end, size, repaired


@compiled
def _skip_digits(text: Array, at: int, end: int) -> int:
    start = at
    while ZERO <= _peek(text, at, end) <= NINE:
        at += 1
    return at if at > start else ~at


@compiled
def _skip_scalar(text: Array, at: int, end: int) -> int:
    signed = _peek(text, at, end) == MINUS
    at += signed
    if _peek(text, at, end) > NINE:
        head = load_pair(text, at)[0]
        for word in range(len(WORDS) - 1 if signed else 0, len(WORDS)):
            size = int(WORDS[word, 1])
            if head & low_bits(8 * size) == WORDS[word, 0] and at + size <= end:
                return at + size
        return ~at
    at = at + 1 if _peek(text, at, end) == ZERO else _skip_digits(text, at, end)
    if at >= 0 and _peek(text, at, end) == DOT:
        at = _skip_digits(text, at + 1, end)
    if at >= 0 and _peek(text, at, end) | 32 == LETTER_E:
        sign = _peek(text, at + 1, end)
        at = _skip_digits(text, at + 1 + (sign in (PLUS, MINUS)), end)
    return at


@compiled
def _read_key(text: Array, at: int, end: int, out: Array, size: int) -> tuple[int, int]:
    """Append a key to `out` and stop at its value."""
    if _peek(text, at, end) != QUOTE:
        return ~at, size
    at, size, _ = _read_string(text, at, end, out, size)
    if at < 0:
        return at, size
    at = _skip_space(text, at, end)
    return (_skip_space(text, at + 1, end) if _peek(text, at, end) == COLON else ~at), size


@compiled
def _skip_value(text: Array, at: int, end: int, out: Array, size: int, closers: Array) -> int:
    """`out` past `size` is scratch. `closers` is a stack, whose last item is set if it overflows."""
    depth = 0
    while True:
        first = _peek(text, at, end)
        opened = first in (OPEN_OBJECT, OPEN_ARRAY)
        if opened:
            closers[depth] = first + 2
            depth += 1
            at = ~at if depth == len(closers) else at + 1
        elif first == QUOTE:
            at = _read_string(text, at, end, out, size)[0]
        else:
            at = _skip_scalar(text, at, end)
        while at >= 0 and depth:
            at = _skip_space(text, at, end)
            if _peek(text, at, end) != closers[depth - 1]:
                break
            at, depth, opened = at + 1, depth - 1, False
        if at < 0 or not depth:
            return at
        if not opened:
            if _peek(text, at, end) != COMMA:
                return ~at
            at = _skip_space(text, at + 1, end)
        if closers[depth - 1] == CLOSE_OBJECT:
            at = _read_key(text, at, end, out, size)[0]
            if at < 0:
                return at


@compiled
def _read_value(
    text: Array, at: int, end: int, only_text: int, out: Array, size: int, closers: Array
) -> tuple[int, int, int]:
    """Append a string's text, or another value's JSON. Also returns the new size and the outcome."""
    if _peek(text, at, end) == QUOTE:
        at, size, repaired = _read_string(text, at, end, out, size)
        return at, size, tables.REPAIRED if repaired else tables.FOUND
    after = _skip_value(text, at, end, out, size, closers)
    if after < 0 or text[at] == LETTER_N:
        return after, size, tables.ABSENT
    if only_text:
        return after, size, tables.NOT_TEXT
    return after, size + copy_bytes(out, size, text, at, after - at), tables.FOUND


@compiled
def _read_field(
    text: Array, at: int, end: int, name: Array, only_text: int, out: Array, start: int, closers: Array
) -> tuple[int, int, int]:
    """As `_read_value`, for a dotted name in the object at `at`. A key with a dot wins over nesting."""
    after, size, outcome, matched = -1, start, tables.MISSING, 0
    while at >= 0:
        inner, inner_matched = -1, 0
        at = _skip_space(text, at + 1, end)
        more = _peek(text, at, end) != CLOSE_OBJECT
        while more:
            at, key_end = _read_key(text, at, end, out, size)
            if at < 0:
                return at, size, outcome
            reach = matched + key_end - size
            same = reach <= len(name)
            for step in range(key_end - size if same else 0):
                same &= out[size + step] == name[matched + step]
            if same and reach == len(name):
                at, size, outcome = _read_value(text, at, end, only_text, out, start, closers)
            else:
                if same and name[reach] == DOT and _peek(text, at, end) == OPEN_OBJECT:
                    inner, inner_matched = at, reach + 1
                if same and name[reach] == DOT and _peek(text, at, end) == LETTER_N and outcome == tables.MISSING:
                    outcome = tables.ABSENT
                at = _skip_value(text, at, end, out, size, closers)
            if at < 0:
                return at, size, outcome
            at = _skip_space(text, at, end)
            more = _peek(text, at, end) == COMMA
            if more:
                at = _skip_space(text, at + 1, end)
            elif _peek(text, at, end) != CLOSE_OBJECT:
                return ~at, size, outcome
        after = max(after, at + 1)
        at, matched = (inner if outcome == tables.MISSING else -1), inner_matched
    return after, size, outcome


@compiled
def extract_field(
    text: Array,
    starts: Array,
    ends: Array,
    name: Array,
    only_text: int,
    bare: int,
    closers: Array,
    out: Array,
    offsets: Array,
    outcomes: Array,
) -> int:
    """Write each record's field to `out`, which needs 192 bytes more than `text`.

    With `bare`, a record that is only a string stands for the field.
    """
    for record in range(len(starts)):
        at, end, start = starts[record], ends[record], offsets[record]
        # Files joined by `cat` keep their byte-order marks.
        at += 3 * (end - at >= 3 and load_pair(text, at)[0] & 0xFFFFFF == BOM)
        at = _skip_space(text, at, end)
        closers[len(closers) - 1] = 0
        size, outcome = start, tables.BLANK
        if _peek(text, at, end) == OPEN_OBJECT:
            at, size, outcome = _read_field(text, at, end, name, only_text, out, start, closers)
        elif at < end:
            at, size, outcome = _read_value(text, at, end, 1, out, start, closers)
            if not bare or outcome == tables.NOT_TEXT:
                size, outcome = start, tables.MISSING
        if at < 0 or _skip_space(text, at, end) < end:
            size, outcome = start, tables.TOO_DEEP if closers[len(closers) - 1] else tables.MALFORMED
        offsets[record + 1], outcomes[record] = size, outcome
    return 0


@compiled
def find_values(text: Array, closers: Array, scratch: Array, starts: Array, ends: Array, commas: Array) -> int:
    """Count the values that follow one another, while `starts` has room, and up to two commas before each.

    The first place that holds none is noted as one more, with its end the place where reading failed.
    """
    at = 0
    for count in range(len(starts)):
        at = _skip_space(text, at, len(text))
        while _peek(text, at, len(text)) == COMMA:
            commas[count] += commas[count] < 2
            at = _skip_space(text, at + 1, len(text))
        starts[count] = at
        at = _skip_value(text, at, len(text), scratch, 0, closers)
        ends[count] = max(at, ~at)
        if at < 0:
            return count
    return len(starts)
