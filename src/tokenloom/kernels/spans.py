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


@compiled
def find_first(source: Array, starts: Array, lengths: Array, ignored: int, firsts: Array) -> int:
    """For each span, the place within it of the first item that is not `ignored`, or else its length."""
    for span in range(len(starts)):
        at = 0
        while at < lengths[span] and starts[span] + at < len(source) and source[starts[span] + at] == ignored:
            at += 1
        firsts[span] = at
    return 0
