"""Fill rows from a histogram of lengths. Saved runs depend on every choice made here."""

from tokenloom.kernels.language import Array, compiled, inlined


@inlined
def _longest_up_to(shorter: Array, limit: int) -> int:
    """The longest length still in stock, or 0. `shorter` points from a spent length to a smaller one."""
    while shorter[limit] != limit:
        shorter[limit] = shorter[shorter[limit]]
        limit = shorter[limit]
    return limit


@inlined
def _choose(shorter: Array, gap: int, least: int, most: int) -> int:
    """The longest item that leaves a gap which some number of items between `least` and `most` could fill."""
    length = longest = _longest_up_to(shorter, gap)
    while length:
        needed = (gap - length + most - 1) // most
        if needed * least <= gap - length:
            return length
        length = _longest_up_to(shorter, max(0, gap - needed * least))
    return longest


@compiled
def pack(
    lengths: Array, width: int, look_ahead: int, stock: Array, shorter: Array, queue: Array, order: Array, ends: Array
) -> int:
    """Put the items of nonzero length in `order`, and each row's end in `ends`. Returns the number of rows.

    A row opens with the longest item left, and takes the best fit for its gap until nothing fits.
    `stock` must be zeros, and it and `shorter` have `width` + 2 items.
    """
    for item in range(len(lengths)):
        stock[lengths[item] + 1] += 1
    for length in range(width + 1):
        shorter[length] = length if stock[length + 1] or not length else length - 1
        stock[length + 1] += stock[length]
    # A counting sort, backwards, so that `stock[length + 1]` ends at the first item of that length.
    for item in range(len(lengths) - 1, -1, -1):
        stock[lengths[item] + 1] -= 1
        queue[stock[lengths[item] + 1]] = item

    rows = placed = 0
    least = 1
    most = _longest_up_to(shorter, width)
    while most:
        gap, length = width, most
        while length:
            order[placed] = queue[stock[length + 1]]
            placed, gap = placed + 1, gap - length
            stock[length + 1] += 1
            if stock[length + 1] == len(queue) or lengths[queue[stock[length + 1]]] != length:
                shorter[length] = length - 1
            while least < width and shorter[least] != least:
                least += 1
            most = _longest_up_to(shorter, width)
            length = _choose(shorter, gap, least, most) if look_ahead and most else _longest_up_to(shorter, gap)
        ends[rows] = placed
        rows += 1
    return rows
