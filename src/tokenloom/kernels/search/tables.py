"""What Python and the search kernels agree on."""

from typing import NamedTuple

from tokenloom.kernels.tables import Table

# A hit is six int64s. A text may start and end inside a token: `BEFORE` and `AFTER` count the bytes of its first
# and last tokens that lie outside it.
CORPUS, DOCUMENT, START, LENGTH, BEFORE, AFTER = range(HIT_ITEMS := 6)

# Suffixes are sorted within segments of 2^25 tokens, which bounds the memory, and by their first 32 tokens,
# which bounds the time on repeated text. Index files depend on both.
SEGMENT_BITS, DEPTH = 25, 32
SEGMENT = 1 << SEGMENT_BITS


class Phrase(NamedTuple):
    """A text to find however it was tokenized. Token `t` stands for `spelling[offsets[t]:offsets[t + 1]]`."""

    text: Table
    anchor: int  # the byte of the text whose token is looked for first
    live: Table  # by id: whether the token can hold that byte
    spelling: Table
    offsets: Table
    strips_first: int  # a space that opens a document is not part of its text


class Grams(NamedTuple):
    """Distinct runs of `size` ids, in order of their hashes."""

    size: int
    hashes: Table
    starts: Table  # in `ids`
    ids: Table
    sieve: Table  # a bit for each value of a hash's top bits
    shift: int


HASH_BASE = 0x2545F4914F6CDD1D
