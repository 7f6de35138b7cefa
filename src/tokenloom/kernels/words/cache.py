"""A fixed-size table from words to their ids.

A word of up to 15 bytes is its own key. A longer one is keyed by a hash, and its text is kept in
the spill beside its ids and compared, so a collision costs time and never a wrong id.
"""

import numpy as np

from tokenloom.kernels.language import Array, compiled, inlined
from tokenloom.kernels.tables import AHEAD, BUCKET_BITS, WordCache
from tokenloom.kernels.vectors import copy_bytes, item_bytes, load_pair, never_inline, prefetch

LONGEST_CACHED = 256
SPILLED = -1 << 48
MIX_LOW, MIX_HIGH = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D
# Items 2n and 2n + 1 fill a key from byte n on with 0xFF, which UTF-8 never holds.
FILL = np.frombuffer(b"".join(bytes(size).ljust(16, b"\xff") for size in range(16)), np.int64)


@inlined
def _ring(word: int) -> int:
    return 4 * word & 8 * AHEAD - 1


@inlined
def _hash_long(text: Array, start: int, end: int) -> int:
    mixed = 0
    for at in range(start, min(end, start + LONGEST_CACHED), 16):
        low, high = load_pair(text, min(at, end - 16))
        mixed = (mixed ^ low) * MIX_LOW + high
        mixed ^= mixed >> 32
    return mixed


@inlined
def fetch(entries: Array, edges: Array, keys: Array, text: Array, word: int) -> None:
    """Note a word's key and bucket, and start the bucket on its way from memory."""
    start, size = edges[word], edges[word + 1] - edges[word]
    if size < 16:
        low, high = load_pair(text, start)
        low, high = low | FILL[2 * size & 31], high | FILL[2 * size + 1 & 31]
    else:
        low, high = _hash_long(text, start, start + size), size
    bucket = ((high * MIX_HIGH ^ low) * MIX_HIGH >> 64 - BUCKET_BITS & (1 << BUCKET_BITS) - 1) * 8
    prefetch(entries, bucket)
    keys[_ring(word)], keys[_ring(word) + 1], keys[_ring(word) + 2] = low, high, bucket


@compiled
def copy_hits(
    entries: Array, edges: Array, keys: Array, text: Array, ids: Array, word: int, words: int, count: int
) -> tuple[int, int]:
    """Copy out words that are first in their bucket with their ids inline: nine in ten or more.

    Returns the first word that is not, or `words`, and the new count of ids.
    """
    never_inline()
    while word < words:
        if word + AHEAD < words:
            fetch(entries, edges, keys, text, word + AHEAD)
        bucket = keys[_ring(word) + 2]
        found = entries[bucket + 3] >> 48
        if entries[bucket] != keys[_ring(word)] or entries[bucket + 1] != keys[_ring(word) + 1] or found < 0:
            break
        copy_bytes(ids, count, entries, bucket + 2, 16)
        edges[word] = count
        count += found
        word += 1
    return word, count


@inlined
def copy_any(cache: WordCache, word: int, text: Array, ids: Array, count: int) -> int:
    """Copy out a word's ids and return their number, or -1. Either way its bucket's front entry is now its own."""
    entries, spill = cache.entries, cache.spill
    low, high, bucket = cache.keys[_ring(word)], cache.keys[_ring(word) + 1], cache.keys[_ring(word) + 2]
    if entries[bucket] != low or entries[bucket + 1] != high:
        for item in range(bucket, bucket + 4):
            entries[item], entries[item + 4] = entries[item + 4], entries[item]
        if entries[bucket] != low or entries[bucket + 1] != high:
            return -1
    if entries[bucket + 3] >= 0:
        copy_bytes(ids, count, entries, bucket + 2, 16)
        return int(entries[bucket + 3] >> 48)
    at, found = entries[bucket + 2], entries[bucket + 3] - SPILLED
    start, end = cache.edges[word], cache.edges[word + 1]
    for step in range(start, end if end - start >= 16 else start, 16):
        first, second = load_pair(text, min(step, end - 16))
        if first != spill[at] or second != spill[at + 1]:
            return -1
        at += 2
    for step in range(0, found * item_bytes(ids), 32):
        copy_bytes(ids, count + step // item_bytes(ids), spill, at + (step >> 3), 32)
    return int(found)


@inlined
def remember(cache: WordCache, word: int, text: Array, ids: Array, count: int, found: int) -> None:
    """Put a word, whose `found` ids are at `ids[count:]`, at the front of its bucket."""
    entries, spill = cache.entries, cache.spill
    start, end, bucket = cache.edges[word], cache.edges[word + 1], cache.keys[_ring(word) + 2]
    size = found * item_bytes(ids)
    if end - start > LONGEST_CACHED or found > LONGEST_CACHED:
        return
    if end - start < 16 and size <= 14:
        copy_bytes(entries, bucket + 2, ids, count, 16)
        entries[bucket + 3] = entries[bucket + 3] & ~SPILLED | found << 48
    else:
        if spill[0] + LONGEST_CACHED > len(spill):
            spill[0] = 0
            for item in range(len(entries)):
                entries[item] = 0
        at = spill[0] + 1
        entries[bucket + 2], entries[bucket + 3] = at, SPILLED + found
        for step in range(start, end if end - start >= 16 else start, 16):
            spill[at], spill[at + 1] = load_pair(text, min(step, end - 16))
            at += 2
        copy_bytes(spill, at, ids, count, size)
        spill[0] = at + (size - 1 >> 3)
    entries[bucket], entries[bucket + 1] = cache.keys[_ring(word)], cache.keys[_ring(word) + 1]
