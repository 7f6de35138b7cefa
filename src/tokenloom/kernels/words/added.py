"""Find added tokens, and other things that an engine must not meet unawares."""

from tokenloom.kernels.language import Array, compiled
from tokenloom.kernels.tables import DOUBT, Added
from tokenloom.kernels.unicode import char_at
from tokenloom.kernels.vectors import between, equal, load_block, low_bits, lowest_bit
from tokenloom.kernels.words.lookup import follow


@compiled
def match_added(added: Added, text: Array, start: int, end: int) -> tuple[int, int]:
    """The end and the id of the longest added token at `start`. Without one, the end is `start`."""
    node, after, token = added.trie.root, start, 0
    for at in range(start, end):
        node = follow(added.trie, node, text[at])
        if node < 0:
            break
        if node < added.trie.root:
            after, token = at + 1, added.ids[node]
    return after, token


@compiled
def find_added(added: Added, text: Array, start: int, end: int) -> tuple[int, int, int]:
    """The start, end and id of the first added token. Without one, both places are `end`."""
    for base in range(start, end if len(added.first_bytes) else start, 64):
        block, found = load_block(text, base), 0
        for index in range(len(added.first_bytes)):
            found |= equal(block, added.first_bytes[index])
        found &= low_bits(end - base)
        while found:
            at = base + lowest_bit(found)
            after, token = match_added(added, text, at, end)
            if after > at:
                return at, after, token
            found &= found - 1
    return end, end, 0


@compiled
def screen(added: Added, risky: Array, text: Array, offsets: Array, doubtful: Array) -> int:
    """Mark the texts that hold a `risky` character outside ASCII, or an added token in doubt."""
    for index in range(len(doubtful)):
        at, end = offsets[index], offsets[index + 1]
        found = False
        for base in range(at, end, 64):
            leads = between(load_block(text, base), 0xC0, 0xFF) & low_bits(end - base)
            while leads:
                found |= risky[char_at(text, base + lowest_bit(leads), end)[0]] != 0
                leads &= leads - 1
        while at < end and not found:
            _, at, token = find_added(added, text, at, end)
            found = token == DOUBT
        doubtful[index] = found
    return 0
