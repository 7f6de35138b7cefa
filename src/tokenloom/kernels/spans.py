"""Copy stretches of one array into another."""

from tokenloom.kernels.language import Array, compiled


@compiled
def copy_spans(source: Array, starts: Array, lengths: Array, target: Array, positions: Array) -> int:
    """Copy each span, converting its items. Returns the first span that does not fit, or -1."""
    for span in range(len(starts)):
        start, length, position = starts[span], lengths[span], positions[span]
        # The spans may come from a damaged index file.
        if (start | length | position) < 0 or length > min(len(source) - start, len(target) - position):
            return span
        for step in range(length):
            target[position + step] = source[start + step]
    return -1
