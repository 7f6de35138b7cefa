"""Apply a normalizer's table."""

from tokenloom.kernels.language import Array, inlined
from tokenloom.kernels.tables import Spelling


@inlined
def spell(spelling: Spelling, key: int, chars: Array, size: int) -> int:
    """Append what `key` becomes to `chars[:size]`, and return the new size."""
    for at in range(spelling.offsets[key], spelling.offsets[key + 1]):
        chars[size] = spelling.chars[at]
        size += 1
    return size
