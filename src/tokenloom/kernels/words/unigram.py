"""Unigram behind SentencePiece's normalizer, as `tokenizers` runs it."""

from tokenloom.kernels.language import Array, compiled, inlined
from tokenloom.kernels.tables import DOUBT, NO_ROOM, Grapheme, Kind, Scratch, Unigram
from tokenloom.kernels.unicode import char_at
from tokenloom.kernels.vectors import between, equal, load_block
from tokenloom.kernels.words.lookup import follow
from tokenloom.kernels.words.loop import word_loop
from tokenloom.kernels.words.masks import shift_down, wide_kinds
from tokenloom.kernels.words.spelling import spell

SPACE, MARKER, CHAR = int(Kind.SPACE), ord("▁"), (1 << 21) - 1
JOINS, CONTROL, PREPENDS = int(Grapheme.JOINS), int(Grapheme.CONTROL), int(Grapheme.PREPENDS)
# The reference looks a grapheme up whole only if it is shorter than this.
WHOLE_GRAPHEME_BYTES = 6


@inlined
def find_edges(model: Unigram, text: Array, base: int, end: int) -> int:
    """Before a space that follows something visible, and where spaces count for nothing, before a word too."""
    block = load_block(text, base)
    visible, spaces, _ = wide_kinds(model.kinds, text, base, end, block)
    blanks = equal(block, 32)
    visible |= between(block, 33, 126)
    spaces |= blanks | between(block, 9, 10) | equal(block, 13)
    edges = spaces & visible << 1
    if model.drops_spaces:
        edges |= blanks & shift_down(visible) | visible & (spaces & ~blanks) << 1
    return int(edges)


@inlined
def _offset(unit: int) -> int:
    return unit >> 10 << ((unit & 512) >> 6)


@compiled
def _first_rule(charsmap: Array, text: Array, start: int, end: int) -> int:
    """The value of the shortest rule that starts `text[start:end]`, or -1."""
    node = _offset(charsmap[0])
    for at in range(start, end):
        node ^= text[at]
        if text[at] == 0 or node >= len(charsmap) or charsmap[node] & 0x800000FF != text[at]:
            break
        unit = charsmap[node]
        node ^= _offset(unit)
        if unit & 256:
            return int(charsmap[node] & 0x7FFFFFFF)
    return -1


@inlined
def _normalize(model: Unigram, text: Array, at: int, end: int, chars: Array) -> int:
    """Write the normalized word to `chars[1:]`. Returns where it ends, or DOUBT."""
    size, previous = 1, 0
    while at < end:
        char, width = char_at(text, at, end)
        role = model.graphemes[char]
        if role == PREPENDS:
            return DOUBT
        after = at + width
        # A mark that follows anything but a control belongs to a grapheme that was already tried.
        if role != CONTROL and (role != JOINS or previous == 0):
            while after < end and after - at < WHOLE_GRAPHEME_BYTES and text[after] >= 0x80:
                mark, mark_width = char_at(text, after, end)
                if model.graphemes[mark] != JOINS:
                    break
                after += mark_width
        rule = -1
        if at + width < after < at + WHOLE_GRAPHEME_BYTES:
            rule = _first_rule(model.charsmap, text, at, after)
        if rule < 0:
            size = spell(model.spelling, char, chars, size)
            at += width
            previous = 0 if role == CONTROL else 1 + (role == JOINS)
        elif previous == 2 and width > 1:
            return DOUBT  # emoji sequences and conjuncts carry a grapheme on past a mark
        else:
            size = spell(model.replacements, rule, chars, size)
            at, previous = after, 2
    return size


@inlined
def _best_path(model: Unigram, scratch: Scratch, start: int, end: int, ids: Array, count: int) -> int:
    """Viterbi over `chars[start:end]`. Sums and comparisons come in the reference's order, so ties fall alike."""
    chars, scores, paths = scratch.chars, scratch.scores, scratch.keys
    scores[start] = 0.0
    for at in range(start + 1, end + 1):
        scores[at] = -1e300
    for at in range(start, end):
        node, known, so_far = model.pieces.root, False, scores[at]
        for last in range(at, end):
            node = follow(model.pieces, node, chars[last])
            if node < 0:
                break
            if node < model.pieces.root:
                known |= last == at
                score = model.scores[node] + so_far
                paths[last + 1] += ((node << 32 | at) - paths[last + 1]) * (score > scores[last + 1])
                scores[last + 1] = max(score, scores[last + 1])
        if not known:
            score = model.scores[len(model.scores) - 1] + so_far
            if score > scores[at + 1]:
                scores[at + 1], paths[at + 1] = score, model.unknown << 32 | at
    found, at = 0, end
    while at > start:
        token = paths[at] >> 32
        if not (found and token == model.unknown == scratch.links[found - 1]):
            scratch.links[found] = token
            found += 1
        at = paths[at] & 0xFFFFFFFF
    for index in range(found):
        ids[count + index] = scratch.links[found - 1 - index]
    return count + found


@compiled
def encode_word(model: Unigram, scratch: Scratch, text: Array, start: int, end: int, ids: Array, count: int) -> int:
    chars, first = scratch.chars, count
    if (end - start) * model.spelling.growth + 2 >= min(len(chars), len(ids) - count):
        return NO_ROOM
    size = _normalize(model, text, start, end, chars)
    if size < 0:
        return size
    at = 1
    while at < size:
        # Each piece of the word starts with the marker: its own, its space, or one put before it.
        begin = at
        while at < size and (chars[at] >> 21 == SPACE if model.drops_spaces else chars[at] & CHAR == 32):
            at += 1
        if at == size and model.drops_spaces:
            break
        marked = at < size and chars[at] == MARKER and (model.drops_spaces or at == begin)
        begin = at if marked else at - 1
        chars[begin] = MARKER
        at = begin + 1
        while at < size and chars[at] != MARKER:
            if chars[at] >> 21 == SPACE if model.drops_spaces else chars[at] & CHAR == 32:
                break
            chars[at] &= CHAR
            at += 1
        count = _best_path(model, scratch, begin, at, ids, count)
    return count - first


encode = word_loop(find_edges, encode_word)
