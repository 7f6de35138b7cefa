"""Cut documents into windows of `size` tokens that start `step` apart.

A document's first `before` and last `after` tokens are left out.
"""

from tokenloom.kernels.language import Array, compiled
from tokenloom.kernels.rows import put_span
from tokenloom.kernels.tables import OWNED_START, OWNED_STOP, SPAN_ITEMS


@compiled
def count_windows(lengths: Array, ends: int, size: int, step: int, truncate: int, firsts: Array) -> int:
    """Note each document's first window, and return the total. Every document has at least one."""
    total = 0
    for document in range(len(lengths)):
        firsts[document] = total
        over = lengths[document] - ends - size
        total += 1 if truncate or over <= 0 else 1 + (over + step - 1) // step
    firsts[len(lengths)] = total
    return total


@compiled
def window_spans(
    lengths: Array,
    firsts: Array,
    before: int,
    after: int,
    size: int,
    step: int,
    column: int,
    windows: Array,
    spans: Array,
) -> int:
    """A span for each of `windows`. Neighbours split what they share down the middle."""
    document, overlap = 0, size - step
    for row in range(len(windows)):
        window = windows[row]
        document += window == firsts[document + 1]
        if not firsts[document] <= window < firsts[document + 1]:
            document, high = 0, len(lengths)
            while high - document > 1:
                middle = (document + high) // 2
                document, high = (middle, high) if firsts[middle] <= window else (document, middle)
        skipped = (window - firsts[document]) * step
        length = max(0, min(size, lengths[document] - before - after - skipped))
        put_span(spans, row, row, column, document, min(before + skipped, lengths[document]), length)
        if skipped:
            spans[row * SPAN_ITEMS + OWNED_START] = overlap - overlap // 2
        if window + 1 < firsts[document + 1]:
            spans[row * SPAN_ITEMS + OWNED_STOP] = size - overlap // 2
    return 0
