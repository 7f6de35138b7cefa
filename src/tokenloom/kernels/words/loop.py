"""The loop that all models share: find a stretch of words, then look them up."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tokenloom.kernels.language import Array, compiled, inlined
from tokenloom.kernels.tables import AHEAD, DOUBT, NO_ROOM, STRETCH, Added, Scratch, WordCache
from tokenloom.kernels.vectors import count_bits, low_bits, store_sums
from tokenloom.kernels.words.added import find_added, match_added
from tokenloom.kernels.words.cache import LONGEST_CACHED, copy_any, copy_hits, fetch, remember

# Whether a place is an edge depends on this many bytes to each side, so blocks of 64 overlap.
CONTEXT = 4
# Copies from the cache check nothing, so this much room is kept for the rest of a stretch.
RESERVE = 8 * (STRETCH + 64) + LONGEST_CACHED + 32
# For each byte, the places of its set bits.
PLACES = np.array(
    [sum(at << 8 * nth for nth, at in enumerate(at for at in range(8) if bits >> at & 1)) for bits in range(256)]
)


@inlined
def _note_edges(edges: Array, count: int, base: int, found: int) -> int:
    """Eight places are written for each byte of the mask, whether or not they exist, so nothing branches."""
    for shift in range(0, 64, 8):
        store_sums(edges, count, PLACES[found >> shift & 255], base + shift)
        count += count_bits(found >> shift & 255)
    return count


def word_loop(find_edges: Callable[..., int], encode_word: Callable[..., int]) -> Callable[..., int]:
    """Make a model's kernel."""

    @compiled
    def encode_miss(
        model: Any, added: Added, scratch: Scratch, text: Array, start: int, end: int, ids: Array, count: int
    ) -> int:
        if len(added.first_bytes):
            after, token = match_added(added, text, start, end)
            if start < after == end:
                ids[count] = token
                return DOUBT if token == DOUBT else 1
        return encode_word(model, scratch, text, start, end, ids, count)

    @compiled
    def encode(
        model: Any,
        added: Added,
        cache: WordCache,
        scratch: Scratch,
        request: Array,
        text: Array,
        offsets: Array,
        ids: Array,
        id_offsets: Array,
        doubtful: Array,
    ) -> int:
        """Encode `request[0]` texts. Returns the number of ids, or NO_ROOM.

        Where `doubtful` is empty, any doubt ends the call with DOUBT.
        """
        texts, edges = request[0], cache.edges
        # A segment is a stretch of one text between added tokens.
        at = segment_start = segment_end = text_end = 0
        opened = settled = owner = count = words = 0
        while opened <= texts:
            while words < STRETCH and opened <= texts:
                if at == segment_end:
                    if at == text_end:
                        # Every text opens with a word, even an empty one, and so does the end of them all.
                        id_offsets[opened] = words
                        opened += 1
                        text_end = offsets[min(opened, texts)]
                    edges[words] = segment_start = at
                    words += 1
                    segment_end, token_end, _ = find_added(added, text, at, text_end)
                    if segment_end == at:
                        at = segment_end = token_end
                        continue
                base = max(at - CONTEXT, segment_start)
                stop = min(base + 64 - CONTEXT, segment_end)
                fresh = low_bits(stop - base) & ~low_bits(at - base) & ~1
                words = _note_edges(edges, words, base, find_edges(model, text, base, segment_end) & fresh)
                at = stop

            # The last edge only ends a word here; it starts the next stretch.
            words -= 1
            if count + RESERVE > len(ids):
                return NO_ROOM
            for word in range(min(AHEAD, words)):
                fetch(cache.entries, edges, cache.keys, text, word)
            word, count = copy_hits(cache.entries, edges, cache.keys, text, ids, 0, words, count)
            while word < words:
                found = copy_any(cache, word, text, ids, count)
                missed = found < 0
                if missed:
                    found = encode_miss(model, added, scratch, text, edges[word], edges[word + 1], ids, count)
                if found == NO_ROOM or count + found + RESERVE > len(ids):
                    return NO_ROOM
                if found == DOUBT:
                    if not len(doubtful):
                        return DOUBT
                    while offsets[owner + 1] <= edges[word]:
                        owner += 1
                    doubtful[owner], found = 1, 0
                elif missed:
                    remember(cache, word, text, ids, count, found)
                edges[word] = count
                word, count = copy_hits(cache.entries, edges, cache.keys, text, ids, word + 1, words, count + found)
            last_edge, edges[words] = edges[words], count
            for index in range(settled, opened):
                id_offsets[index] = edges[id_offsets[index]]
            settled, edges[0], words = opened, last_edge, 1
        return count

    return encode
