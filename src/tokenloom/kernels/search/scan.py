"""Scans of the places from `first` up to `last`. Each returns its count of hits, even if `hits` has no room for all.

A scan looks cheaply for a place worth checking. The index gives such places outright, and the check is the same.
"""

from tokenloom.kernels.language import Array, compiled, inlined
from tokenloom.kernels.search.tables import (
    AFTER,
    BEFORE,
    CORPUS,
    DOCUMENT,
    HASH_BASE,
    HIT_ITEMS,
    LENGTH,
    START,
    Grams,
    Phrase,
)
from tokenloom.kernels.tables import Store
from tokenloom.kernels.vectors import equal_items, lowest_bit, prefetch

# Tokens that a scan for text looks up between two branches.
_GROUP = 16


@inlined
def document_at(store: Store, place: int, guess: int) -> int:
    """The document that holds a token."""
    pointer, low = place * store.pointer_unit, guess
    if not 0 <= pointer - store.pointers[low] < store.lengths[low] * store.pointer_unit:
        low, size = 0, len(store.lengths)
        while size > 1:
            low += size // 2 * (store.pointers[low + size // 2] <= pointer)
            size -= size // 2
    return low


@inlined
def reaches(store: Store, document: int, stop: int) -> bool:
    """Whether a document goes on up to a place. It spares the division, which would cost more than the rest."""
    return bool((stop - store.lengths[document]) * store.pointer_unit <= store.pointers[document])


@inlined
def _note(
    store: Store, place: int, length: int, edges: tuple[int, int], hits: Array, state: tuple[int, int]
) -> tuple[int, int]:
    """Count a match unless it crosses documents. `state` is the count so far, and the latest document."""
    count, latest = state
    document = document_at(store, place, latest)
    opens = place * store.pointer_unit == store.pointers[document]
    if not reaches(store, document, place + length) or (edges[0] < 0 and opens):
        return count, document
    at = count * HIT_ITEMS
    if at < len(hits):
        hits[at + CORPUS], hits[at + DOCUMENT] = store.corpus, store.first + document
        hits[at + START], hits[at + LENGTH] = place - store.pointers[document] // store.pointer_unit, length
        hits[at + BEFORE], hits[at + AFTER] = max(edges[0], 0), edges[1]
    return count + 1, document


@inlined
def _holds(tokens: Array, place: int, ids: Array, start: int, size: int) -> bool:
    step = 0
    while step < size and place + step < len(tokens) and tokens[place + step] == ids[start + step]:
        step += 1
    return step == size


@inlined
def _check_ids(store: Store, ids: Array, place: int, hits: Array, state: tuple[int, int]) -> tuple[int, int]:
    return (
        _note(store, place, len(ids), (0, 0), hits, state) if _holds(store.tokens, place, ids, 0, len(ids)) else state
    )


@compiled
def scan_ids(store: Store, ids: Array, first: int, last: int, hits: Array) -> int:
    # A vocabulary's higher ids are its rarer ones, so the two highest make the best sieve.
    one = two = 0
    for step in range(1, len(ids)):
        if ids[step] > ids[one]:
            one, two = step, one
        elif two == one or ids[step] > ids[two]:
            two = step
    # An id that repeats, as indentation does, often has its twin beside it, so any other sieves better.
    for step in range(len(ids) if ids[one] == ids[two] else 0):
        two = step if ids[step] != ids[one] else two
    tokens, state, place, id_one, id_two = store.tokens, (0, 0), first, ids[one], ids[two]
    while place + 64 <= min(last, len(tokens) - len(ids)):
        prefetch(tokens, min(place + 2048, len(tokens)))
        prefetch(tokens, min(place + 2080, len(tokens)))
        marks = equal_items(tokens, place + one, id_one) & equal_items(tokens, place + two, id_two)
        while marks:
            state = _check_ids(store, ids, place + lowest_bit(marks), hits, state)
            marks &= marks - 1
        place += 64
    for rest in range(place, last):
        state = _check_ids(store, ids, rest, hits, state)
    return state[0]


@compiled
def check_ids(store: Store, ids: Array, places: Array, hits: Array) -> int:
    state = (0, 0)
    for index in range(len(places)):
        state = _check_ids(store, ids, places[index], hits, state)
    return state[0]


@inlined
def _bytes_of(phrase: Phrase, token: int) -> tuple[int, int]:
    """An id outside the vocabulary is spelled as the last entry, which matches nothing."""
    token = token if 0 <= token < len(phrase.live) else len(phrase.live) - 1
    return phrase.offsets[token], phrase.offsets[token + 1]


@inlined
def _agrees(phrase: Phrase, start: int, stop: int, at: int) -> bool:
    """Whether a token's bytes, laid at byte `at` of the text, equal the text where the two overlap."""
    step, end = max(0, -at), min(stop - start, len(phrase.text) - at)
    while step < end and phrase.spelling[start + step] == phrase.text[at + step]:
        step += 1
    return step >= end


@compiled
def mark_live(phrase: Phrase, tokens: Array, live: Array) -> int:
    """Mark and count those of `tokens` that can hold the anchor."""
    count, byte = 0, phrase.text[phrase.anchor]
    for index in range(len(tokens)):
        start, stop = _bytes_of(phrase, tokens[index])
        found = False
        for at in range(start, stop):
            found = found or (phrase.spelling[at] == byte and _agrees(phrase, start, stop, phrase.anchor - at + start))
        live[index] = found
        count += found
    return count


@compiled
def _check_text(store: Store, phrase: Phrase, place: int, hits: Array, state: tuple[int, int]) -> tuple[int, int]:
    """Note each match whose anchor lies in the token at `place`. A match has one anchor, so none is noted twice."""
    tokens, size = store.tokens, len(phrase.text)
    own_start, own_stop = _bytes_of(phrase, tokens[place])
    for inside in range(own_stop - own_start):
        left = phrase.anchor - inside
        right, low, high = left + own_stop - own_start, place, place + 1
        same = phrase.spelling[own_start + inside] == phrase.text[phrase.anchor] and _agrees(
            phrase, own_start, own_stop, left
        )
        while same and right < size and high < len(tokens):
            start, stop = _bytes_of(phrase, tokens[high])
            same, right, high = _agrees(phrase, start, stop, right), right + stop - start, high + 1
        while same and left > 0 and low > 0:
            start, stop = _bytes_of(phrase, tokens[low - 1])
            left, low = left - stop + start, low - 1
            same = _agrees(phrase, start, stop, left)
        if same and left <= 0 and right >= size:
            # -1 asks that the match not open its document.
            before = -1 if left == 0 and phrase.strips_first and phrase.text[0] == 32 else -left
            state = _note(store, low, high - low, (before, right - size), hits, state)
    return state


@inlined
def _is_live(live: Array, token: int) -> int:
    # `live` has an item for every value of 16 bits, so for those the test folds away.
    return int(live[token]) if token >> 16 == 0 or 0 <= token < len(live) else 0


@compiled
def scan_text(store: Store, phrase: Phrase, first: int, last: int, hits: Array) -> int:
    tokens, live, state, place = store.tokens, phrase.live, (0, 0), first
    while place < last:
        while place + _GROUP <= last:
            prefetch(tokens, min(place + 2048, len(tokens)))
            any_live = 0
            for step in range(_GROUP):
                any_live |= _is_live(live, tokens[place + step])
            if any_live:
                break
            place += _GROUP
        # As bits, so that only the live ones cost a branch.
        marks = 0
        for step in range(min(_GROUP, last - place)):
            marks |= _is_live(live, tokens[place + step]) << step
        while marks:
            state = _check_text(store, phrase, place + lowest_bit(marks), hits, state)
            marks &= marks - 1
        place += _GROUP
    return state[0]


@compiled
def check_text(store: Store, phrase: Phrase, places: Array, hits: Array) -> int:
    state = (0, 0)
    for index in range(len(places)):
        prefetch(store.tokens, places[min(index + 8, len(places) - 1)])
        state = _check_text(store, phrase, places[index], hits, state)
    return state[0]


@compiled
def scan_grams(store: Store, grams: Grams, first: int, last: int, hits: Array) -> int:
    """A hit's `AFTER` is its gram's number."""
    tokens, size, state = store.tokens, grams.size, (0, 0)
    value, leaving = 0, HASH_BASE
    for place in range(first, min(first + size - 1, len(tokens))):
        value, leaving = (value + tokens[place]) * HASH_BASE, leaving * HASH_BASE
    for place in range(first, min(last, len(tokens) - size + 1)):
        value = (value + tokens[place + size - 1]) * HASH_BASE
        top = value >> grams.shift & 8 * len(grams.sieve) - 1
        if grams.sieve[top >> 3] >> (top & 7) & 1:
            gram, count = 0, len(grams.hashes)
            while count > 1:
                gram += count // 2 * (grams.hashes[gram + count // 2] <= value)
                count -= count // 2
            if grams.hashes[gram] == value and _holds(tokens, place, grams.ids, grams.starts[gram], size):
                state = _note(store, place, size, (0, gram), hits, state)
        value -= tokens[place] * leaving
    return state[0]


@compiled
def tokens_after(store: Store, hits: Array, tokens: Array) -> int:
    """List the token after each hit that ends with a token, and before its document does."""
    count = 0
    for at in range(0, len(hits), HIT_ITEMS):
        document, after = hits[at + DOCUMENT] - store.first, hits[at + START] + hits[at + LENGTH]
        place = store.pointers[document] // store.pointer_unit + after
        if not hits[at + AFTER] and after < store.lengths[document] and 0 <= place < len(store.tokens):
            tokens[count] = store.tokens[place]
            count += 1
    return count
