"""Read and write UTF-8."""

from tokenloom.kernels.language import Array, compiled, inlined


@inlined
def char_at(text: Array, at: int, end: int) -> tuple[int, int]:
    """The code point at `at` and its size in bytes. Invalid text gives nonsense, but never a stray read."""
    lead = text[at]
    if lead < 0xC0 or at + 1 >= end:
        return lead, 1
    char = (lead & 0x1F) << 6 | text[at + 1] & 0x3F
    if lead < 0xE0 or at + 2 >= end:
        return char, 2
    char = (char & 0x3FF) << 6 | text[at + 2] & 0x3F
    if lead < 0xF0 or at + 3 >= end:
        return char, 3
    return min((char & 0x7FFF) << 6 | text[at + 3] & 0x3F, 0x10FFFF), 4


@inlined
def is_well_formed(text: Array, at: int, char: int, width: int) -> bool:
    """Whether what `char_at` made of a byte outside ASCII is that code point's one valid spelling."""
    more = width - 1
    if more != 1 + (char >= 0x800) + (char >= 0x10000) or char < 0x80 or 0xD800 <= char < 0xE000:
        return False
    wrong = text[at] ^ (0xFF80 >> more | char >> 6 * more) & 0xFF
    for step in range(1, width):
        wrong |= text[at + step] ^ (0x80 | char >> 6 * (more - step) & 0x3F)
    return not wrong


@compiled
def put_char(text: Array, at: int, char: int) -> int:
    """Write a code point and return the position after it."""
    if char < 0x80:
        text[at] = char
        return at + 1
    more = 1 + (char >= 0x800) + (char >= 0x10000)
    text[at] = 0xFF80 >> more | char >> 6 * more
    for step in range(1, more + 1):
        text[at + step] = 0x80 | char >> 6 * (more - step) & 0x3F
    return at + more + 1
