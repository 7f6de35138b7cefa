"""WordPiece behind BERT's normalizer and pre-tokenizer."""

from tokenloom.kernels.language import Array, compiled, inlined
from tokenloom.kernels.tables import DOUBT, NO_ROOM, Kind, Scratch, WordPieces
from tokenloom.kernels.unicode import char_at
from tokenloom.kernels.vectors import between, equal, load_block
from tokenloom.kernels.words.lookup import follow, lookup
from tokenloom.kernels.words.loop import word_loop
from tokenloom.kernels.words.masks import ascii_letters, shift_down, tail_bytes, wide_kinds
from tokenloom.kernels.words.spelling import spell

SPACE, ALONE = int(Kind.SPACE), int(Kind.ALONE)
SDBM, SDBM_MASK = 65599, (1 << 48) - 1


@inlined
def find_edges(model: WordPieces, text: Array, base: int, end: int) -> int:
    """Around punctuation and runs of spaces. One space stays with what follows, to halve the lookups."""
    block = load_block(text, base)
    _, spaces, alone = wide_kinds(model.kinds, text, base, end, block)
    blanks = equal(block, 32)
    spaces |= blanks | between(block, 9, 10) | equal(block, 13)
    alone |= between(block, 33, 126) & ~(ascii_letters(block) | between(block, 48, 57))
    carried = blanks & ~shift_down(spaces)
    edges = alone | alone << 1 | spaces ^ spaces << 1 | carried
    return int(edges & ~(carried << 1 | tail_bytes(block)))


@inlined
def _longest_piece(model: WordPieces, chars: Array, start: int, end: int, first: bool) -> tuple[int, int]:
    """The end and id of the longest piece at `start`. Without one, the end is `start`."""
    after, token = start, 0
    if model.hashed:
        key = 0 if first else model.continuation
        for at in range(start, end):
            # A code point past the multiplier collides with pairs of letters, so it must be known alone.
            if chars[at] >= SDBM and lookup(model.pieces.steps, chars[at], -1) < 0:
                break
            key = key * SDBM + chars[at] & SDBM_MASK
            found = lookup(model.pieces.steps, key, -1)
            if found >= 0:
                after, token = at + 1, found
    else:
        node = model.pieces.root if first else model.continuation
        for at in range(start, end):
            node = follow(model.pieces, node, chars[at])
            if node < 0:
                break
            if node < model.pieces.root:
                after, token = at + 1, node
    return after, token


@inlined
def _cover(model: WordPieces, chars: Array, start: int, end: int, ids: Array, count: int) -> int:
    """Cover `chars[start:end]` greedily with pieces, or else with one unknown."""
    at, total = start, count
    while at < end:
        after, token = at, 0
        if end - start <= model.longest_word:
            after, token = _longest_piece(model, chars, at, end, at == start)
        if after == at:
            ids[count] = model.unknown
            return count + 1
        ids[total] = token
        at, total = after, total + 1
    return total


@compiled
def encode_word(model: WordPieces, scratch: Scratch, text: Array, start: int, end: int, ids: Array, count: int) -> int:
    chars, size, first = scratch.chars, 0, count
    if (end - start) * model.spelling.growth >= min(len(chars), len(ids) - count):
        return NO_ROOM
    while start < end:
        char, width = char_at(text, start, end)
        if width > 1 and model.doubtful[char]:
            return DOUBT
        size = spell(model.spelling, char, chars, size)
        start += width
    at = 0
    while at < size:
        # The table marks normalized characters with their kind, above the code point.
        kind, after = chars[at] >> 21, at + 1
        while kind != SPACE and kind != ALONE and after < size and chars[after] >> 21 == 0:
            after += 1
        if kind != SPACE:
            chars[at] &= (1 << 21) - 1
            count = _cover(model, chars, at, after, ids, count)
        at = after
    return count - first


encode = word_loop(find_edges, encode_word)
