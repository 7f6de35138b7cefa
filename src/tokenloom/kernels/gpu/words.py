"""WordPiece with a thread for each tile of bytes, wherever the texts start and end.

A cut is a place where encoding can start afresh. A thread encodes from the first cut in its tile to the
first cut after its tile. So every byte has one thread, and a tile with no cut has nothing to do.
"""

from typing import NamedTuple

from tokenloom.kernels.gpu.launch import DeviceKernel
from tokenloom.kernels.language import Array, inlined
from tokenloom.kernels.rows import row_at
from tokenloom.kernels.tables import DOUBT, Added, Scratch, WordPieces
from tokenloom.kernels.unicode import char_at, is_well_formed
from tokenloom.kernels.vectors import part, stack_buffer
from tokenloom.kernels.words.added import match_added
from tokenloom.kernels.words.wordpiece import encode_word

TILE = 64
# One slow thread holds up the whole GPU, so a text that runs this far past a tile with no cut is left in doubt.
OVERRUN = 1 << 12
# This many threads copy one tile's ids, which makes their accesses neighbours.
LANES = 16


class Work(NamedTuple):
    """Room for one round of tiles. In `ids` and `chars`, each byte of text has as many items as it can become."""

    ids: Array
    chars: Array  # touched only by words that are too long for a thread's stack
    starts: Array  # where each tile's ids lie


class Texts(NamedTuple):
    values: Array
    offsets: Array
    marks: Array  # for each text with a byte, how many of its first tile's ids come before it
    doubtful: Array  # for each text, and last for any


@inlined
def _added_at(added: Added, text: Array, at: int, end: int) -> tuple[int, int]:
    for index in range(len(added.first_bytes)):
        if text[at] == added.first_bytes[index]:
            return match_added(added, text, at, end)
    return at, 0


@inlined
def _is_cut(model: WordPieces, added: Added, reach: int, text: Array, start: int, at: int, end: int) -> bool:
    """At the ends of a text, and before a space or punctuation that lies inside no added token."""
    if not start < at < end:
        return True
    if text[at] & 0xC0 == 0x80 or not model.kinds[char_at(text, at, end)[0]]:
        return False
    before = max(start, at - reach + 1)
    while before < at and _added_at(added, text, before, end)[0] <= at:
        before += 1
    return before >= at


@inlined
def _word_end(model: WordPieces, added: Added, text: Array, start: int, end: int, limit: int) -> tuple[int, bool]:
    """Where the next space, punctuation or added token starts, and whether all before it is UTF-8."""
    at, sound = start, True
    while at < min(end, limit):
        char, width = char_at(text, at, end)
        if at > start and (model.kinds[char] or _added_at(added, text, at, end)[0] > at):
            break
        if text[at] >= 0x80 and not is_well_formed(text, at, char, width):
            sound, width = False, 1  # a longer step could pass over a cut
        at += width
    return at, sound


@DeviceKernel
def encode_tile(
    tile: int, model: WordPieces, added: Added, reach: int, texts: Texts, base: int, work: Work, counts: Array
) -> None:
    """Encode a tile of the round that starts at byte `base`. `reach` is the size of the longest added token."""
    text, offsets, growth, stack = texts.values, texts.offsets, model.spelling.growth, stack_buffer()
    at = base + tile * TILE
    high, row = min(at + TILE, len(text)), row_at(offsets, at)
    start, end = offsets[row], offsets[row + 1]
    while at < high and not _is_cut(model, added, reach, text, start, at, end):
        at += 1
    first = count = (at - base) * growth
    going = at < high
    while going:
        if at == end:
            row = row + 1 if offsets[row + 2] > at else row_at(offsets, at)
            start, end = at, offsets[row + 1]
        if at == start:
            texts.marks[row] = count - first
        after, token = _added_at(added, text, at, end)
        matched, sound = after > at, True
        if not matched:
            after, sound = _word_end(model, added, text, at, end, high + OVERRUN)
        found = DOUBT
        if after < high + OVERRUN and sound and not matched:
            room = (after - at) * growth + 1
            chars = stack if room <= len(stack) else part(work.chars, (at - base) * growth, room)
            found = encode_word(model, Scratch(chars, chars, chars, chars), text, at, after, work.ids, count)
        elif after < high + OVERRUN and matched and token != DOUBT:
            work.ids[count], found = token, 1
        if found < 0:
            texts.doubtful[row] = texts.doubtful[len(offsets) - 1] = 1
        at, count = after, count + max(found, 0)
        going = at < high or (at < high + OVERRUN and not _is_cut(model, added, reach, text, start, at, end))
    work.starts[tile], counts[tile] = first, count - first


@DeviceKernel
def pack_ids(item: int, work: Work, firsts: Array, ids: Array) -> None:
    """Close the gaps between a round's tiles. `firsts` counts the ids before each."""
    tile = item // LANES
    source, target = work.starts[tile], firsts[tile] - firsts[0]
    for step in range(item % LANES, firsts[tile + 1] - firsts[tile], LANES):
        ids[target + step] = work.ids[source + step]


@DeviceKernel
def locate_texts(row: int, texts: Texts, firsts: Array, id_offsets: Array) -> None:
    """Count the ids before each text. An empty text starts where the next with a byte does."""
    at = texts.offsets[row]
    if at == len(texts.values):
        id_offsets[row] = firsts[len(firsts) - 1]
    else:
        marked = row if texts.offsets[row + 1] > at else row_at(texts.offsets, at)
        id_offsets[row] = firsts[at // TILE] + texts.marks[marked]
