"""Sort one segment's suffixes. A suffix ends with its document, and so comes before any longer one.

An entry is an int64: a suffix's next few tokens, each plus one, above its place in the segment. Sorting entries
sorts by those tokens, and only the runs that tie go on to fetch more.
"""

from tokenloom.kernels.language import Array, compiled, inlined
from tokenloom.kernels.search.tables import DEPTH, HASH_BASE, SEGMENT, SEGMENT_BITS
from tokenloom.kernels.vectors import load_pair, lowest_bit, part, prefetch

_FEW, _AHEAD = 12, 24


@inlined
def _entry(tokens: Array, lasts: Array, place: int, depth: int, bits: int, width: int) -> int:
    """`lasts` has a bit for each token that ends a document."""
    left = lowest_bit(load_pair(lasts, place >> 3)[0] >> (place & 7) | 1 << 55) + 1 - depth
    key = 0
    for step in range(width):
        key = key << bits | (tokens[min(place + depth + step, len(tokens) - 1)] + 1) * (step < left)
    return key << SEGMENT_BITS | place


@inlined
def _partition(entries: Array, low: int, high: int) -> int:
    """Quicksort's step, with no branch on the data. No two entries are equal."""
    # Drawn from the data, so that no order that text has by nature is a bad case.
    size, draw = high - low, (entries[low] + entries[high - 1]) * HASH_BASE
    one, two = low + ((draw >> 32 & 0xFFFFFFFF) * size >> 32), low + size // 2
    three = low + ((draw >> 8 & 0xFFFFFFFF) * size >> 32)
    pivot = max(min(entries[one], entries[two]), min(max(entries[one], entries[two]), entries[three]))
    at = one if entries[one] == pivot else two if entries[two] == pivot else three
    entries[at], split = entries[high - 1], low
    for index in range(low, high - 1):
        entry = entries[index]
        entries[index] = entries[split]
        entries[split] = entry
        split += entry < pivot
    entries[high - 1] = entries[split]
    entries[split] = pivot
    return split


@compiled
def _sort(entries: Array, low: int, high: int, stack: Array) -> int:
    """The larger part waits on the stack, so that it never holds more than SEGMENT_BITS pairs."""
    ordered, waiting = True, 0
    for index in range(low + 1, high):
        ordered &= entries[index - 1] < entries[index]
    while not ordered:
        while high - low > _FEW:
            split = _partition(entries, low, high)
            if split - low < high - split:
                stack[waiting], stack[waiting + 1], high = split + 1, high, split
            else:
                stack[waiting], stack[waiting + 1], low = low, split, split + 1
            waiting += 2
        for index in range(low + 1, high):
            entry, at = entries[index], index
            while at > low and entries[at - 1] > entry:
                entries[at] = entries[at - 1]
                at -= 1
            entries[at] = entry
        if not waiting:
            break
        waiting -= 2
        low, high = stack[waiting], stack[waiting + 1]
    return 0


@compiled
def _refine(tokens: Array, lasts: Array, entries: Array, start: int, end: int, bits: int, stack: Array) -> int:
    """Order the entries of one first token, going down into each run that ties. `stack` notes where runs end."""
    width, level, fetched, high = (63 - SEGMENT_BITS) // bits, 0, start, end
    spare = part(stack, DEPTH, len(stack) - DEPTH)
    _sort(entries, start, end, spare)
    while start < end:
        while start == high:
            level -= 1
            high = stack[level]
        key, stop, depth = entries[start] >> SEGMENT_BITS, start + 1, 1 + (level + 1) * width
        while stop < high and entries[stop] >> SEGMENT_BITS == key:
            stop += 1
        if stop - start == 1 or depth >= DEPTH or not key & (1 << bits) - 1:
            start = stop
            continue
        for index in range(start, stop):
            fetched = max(fetched, index)
            while fetched < min(end, index + _AHEAD):
                prefetch(tokens, entries[fetched] & SEGMENT - 1)
                prefetch(lasts, (entries[fetched] & SEGMENT - 1) >> 3)
                fetched += 1
            entries[index] = _entry(tokens, lasts, entries[index] & SEGMENT - 1, depth, bits, width)
        _sort(entries, start, stop, spare)
        stack[level], level, high = high, level + 1, stop
    return 0


@compiled
def sort_suffixes(
    tokens: Array, lasts: Array, bits: int, ends: Array, entries: Array, stack: Array, packed: Array
) -> int:
    """Write the order of the first `len(entries)` suffixes to `packed`, SEGMENT_BITS each. `ends` is zeros, by id."""
    for place in range(len(entries)):
        ends[tokens[place]] += 1
    total = 0
    for token in range(len(ends)):
        ends[token], total = total, total + ends[token]
    for place in range(len(entries)):
        prefetch(entries, ends[tokens[min(place + 16, len(entries) - 1)]])
        entries[ends[tokens[place]]] = _entry(tokens, lasts, place, 1, bits, (63 - SEGMENT_BITS) // bits)
        ends[tokens[place]] += 1
    for token in range(len(ends)):
        _refine(tokens, lasts, entries, ends[token - 1] if token else 0, ends[token], bits, stack)
    held = size = written = 0
    for index in range(len(entries)):
        held, size = held | (entries[index] & SEGMENT - 1) << size, size + SEGMENT_BITS
        packed[written] = held
        written, held, size = written + (size >> 5), held >> (size & 32), size & 31
    if size:
        packed[written] = held
    return 0
