"""Split CSV into rows and pull one column out, as Python's `csv` does when strict."""

from tokenloom.kernels import tables
from tokenloom.kernels.language import Array, compiled, inlined
from tokenloom.kernels.vectors import equal, load_block, lowest_bit, store_block

QUOTE, CR, LF = b'"\r\n'


@inlined
def _copy_until(text: Array, at: int, out: Array, size: int, one: int, two: int, three: int) -> int:
    """Copy to `out[size:]` up to the first of three bytes, or the end. Returns the bytes copied."""
    for step in range(0, len(text) - at, 64):
        block = load_block(text, at + step)
        store_block(out, size + step, block)
        stops = equal(block, one) | equal(block, two) | equal(block, three)
        if stops:
            return step + int(lowest_bit(stops))
    return len(text) - at


@compiled
def extract_column(
    text: Array,
    delimiter: int,
    quoting: int,
    spaced: int,
    columns: int,
    column: int,
    out: Array,
    offsets: Array,
    starts: Array,
    outcomes: Array,
) -> int:
    """Read whole rows, each ended by a line break, while `outcomes` has room. Returns their count.

    `starts` gets one more item, where the unread text starts. `out` needs 64 bytes more than `text`.
    """
    at = 0
    for row in range(len(outcomes)):
        size = offsets[row]
        cells, filled, has_quotes, outcome = 0, False, False, tables.FOUND
        while True:
            end = size
            at += spaced and cells > 0 and at < len(text) and text[at] == 32
            quoted = quoting and at < len(text) and text[at] == QUOTE
            while quoting and at < len(text) and text[at] == QUOTE:
                # Each pass reads from one quote to the next; a pass after the first began at a doubled one.
                copied = _copy_until(text, at + 1, out, end, QUOTE, QUOTE, QUOTE)
                at, end = at + copied + 2, end + copied
                if at < len(text) and text[at] == QUOTE:
                    out[end] = QUOTE
                    end += 1
            if at >= len(text):
                return row
            copied = _copy_until(text, at, out, end, delimiter, CR, LF)
            at, end = at + copied, end + copied
            if at >= len(text):
                return row
            if quoted and copied:
                outcome = tables.MALFORMED
            filled |= end > size
            has_quotes |= quoted != 0
            if cells == column:
                size = end
            cells += 1
            at += 1
            if text[at - 1] != delimiter:
                break
        if not filled and not has_quotes:
            outcome = tables.BLANK  # an empty line, only delimiters, or the LF of a CRLF cut from its CR
        elif cells != columns and outcome == tables.FOUND:
            outcome = tables.RAGGED if filled else tables.BLANK
        at += text[at - 1] == CR and at < len(text) and text[at] == LF
        offsets[row + 1], starts[row + 1], outcomes[row] = size, at, outcome
    return len(outcomes)
