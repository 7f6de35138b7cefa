"""Describe 64 bytes of text as bit masks, a bit for each byte."""

from typing import Any

from tokenloom.kernels.language import Array, compiled, inlined
from tokenloom.kernels.unicode import char_at
from tokenloom.kernels.vectors import between, low_bits, lowest_bit


@inlined
def ascii_letters(block: Any) -> int:
    return int(between(block, 65, 90) | between(block, 97, 122))


@inlined
def tail_bytes(block: Any) -> int:
    """The bytes that carry on a character."""
    return int(between(block, 0x80, 0xBF))


@inlined
def wide_kinds(kinds: Array, text: Array, base: int, end: int, block: Any) -> tuple[int, int, int]:
    """A mask for each bit of `Kind`, over all bytes of the characters outside ASCII."""
    wide = between(block, 0x80, 0xFF) & low_bits(end - base)
    if not wide:
        return 0, 0, 0
    return _classify(kinds, text, base, end, wide & ~tail_bytes(block))


@compiled
def _classify(kinds: Array, text: Array, base: int, end: int, leads: int) -> tuple[int, int, int]:
    one = two = four = 0
    # A character that starts before the block reaches into it.
    back = 0
    while back < min(3, base) and text[base - back] & 0xC0 == 0x80:
        back += 1
    leads |= back > 0
    while leads:
        place = lowest_bit(leads)
        char, size = char_at(text, base + place - back, end)
        kind, span = kinds[char], (1 << size) - 1 >> back << place
        one |= span & -(kind & 1)
        two |= span & -(kind >> 1 & 1)
        four |= span & -(kind >> 2 & 1)
        leads &= leads - 1
        back = 0
    return one, two, four


@inlined
def shift_down(mask: int) -> int:
    """Each byte takes the bit of the next one."""
    return mask >> 1 & 0x7FFFFFFFFFFFFFFF
