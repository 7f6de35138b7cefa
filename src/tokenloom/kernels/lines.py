"""Find the lines of a block of text."""

from tokenloom.kernels.language import Array, compiled
from tokenloom.kernels.vectors import count_bits, equal, load_block, lowest_bit


@compiled
def find_line_ends(text: Array, newline: int, ends: Array) -> int:
    """Count the `newline` bytes, and note where they are as far as `ends` has room."""
    count = 0
    for base in range(0, len(text), 64):
        found = equal(load_block(text, base), newline)
        while found and count < len(ends):
            ends[count] = base + lowest_bit(found)
            found &= found - 1
            count += 1
        count += count_bits(found)
    return count
