"""Cut ids into windows, and lay spans into rows that hold one each."""

from tokenloom.kernels.gpu.launch import DeviceKernel
from tokenloom.kernels.language import Array
from tokenloom.kernels.rows import put_span, row_at
from tokenloom.kernels.tables import COLUMN, DOCUMENT, LENGTH, OWNED_START, OWNED_STOP, SPAN_ITEMS, START, Form
from tokenloom.kernels.windows import own_share, windows_over

# A warp fills a row, so each of its stores is one stretch of memory.
WARP = 32


@DeviceKernel
def count_windows(document: int, offsets: Array, size: int, step: int, truncate: int, counts: Array) -> None:
    counts[document] = windows_over(offsets[document + 1] - offsets[document], size, step, truncate)


@DeviceKernel
def window_spans(row: int, offsets: Array, firsts: Array, size: int, step: int, column: int, spans: Array) -> None:
    document = row_at(firsts, row)
    skipped = (row - firsts[document]) * step
    put_span(spans, row, row, column, document, skipped, min(size, offsets[document + 1] - offsets[document] - skipped))
    own_share(spans, row, size, step, skipped > 0, row + 1 < firsts[document + 1])


@DeviceKernel
def fill_rows(item: int, spans: Array, form: Form, tokens: Array, offsets: Array, ids: Array, mask: Array) -> None:
    row = item // WARP
    span, first = row * SPAN_ITEMS, len(form.prefix)
    source, stop = offsets[spans[span + DOCUMENT]] + spans[span + START] - first, first + spans[span + LENGTH]
    for column in range(item % WARP, form.width, WARP):
        token = form.pad
        if column < first:
            token = form.prefix[column]
        elif column < stop:
            token = tokens[source + column]
        elif column < stop + len(form.suffix):
            token = form.suffix[column - stop]
        ids[row * form.width + column] = token
        mask[row * form.width + column] = column < stop + len(form.suffix)


@DeviceKernel
def copy_columns(row: int, spans: Array, first: int, count: int, plus: int, table: Array) -> None:
    for step in range(count):
        table[row * count + step] = spans[row * SPAN_ITEMS + first + step] + plus


@DeviceKernel
def mark_owned(item: int, spans: Array, width: int, owned: Array) -> None:
    row = item // WARP
    span = row * SPAN_ITEMS
    start, stop = spans[span + COLUMN] + spans[span + OWNED_START], spans[span + COLUMN] + spans[span + OWNED_STOP]
    for column in range(item % WARP, width, WARP):
        owned[row * width + column] = start <= column < stop


@DeviceKernel
def owned_ranges(row: int, spans: Array, ranges: Array) -> None:
    span = row * SPAN_ITEMS
    start, stop = spans[span + COLUMN] + spans[span + OWNED_START], spans[span + COLUMN] + spans[span + OWNED_STOP]
    ranges[3 * row], ranges[3 * row + 1], ranges[3 * row + 2] = spans[span + DOCUMENT], start, max(start, stop - 1)
