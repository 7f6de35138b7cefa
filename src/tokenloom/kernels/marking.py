"""Find which tokens cover marked bytes, by laying each token's spelling over the text."""

from tokenloom.kernels.language import Array, compiled

BLANK = 32


@compiled
def mark_tokens(
    spellings: Array,
    spelling_offsets: Array,
    ids: Array,
    id_offsets: Array,
    text: Array,
    offsets: Array,
    starts: Array,
    stops: Array,
    mask: Array,
    placed: Array,
) -> int:
    """Mark the tokens that overlap a range of bytes. The ranges are in order, and none is empty.

    A text is `placed` only if its tokens spell it exactly, but for spaces that the tokenizer put before words.
    """
    marked = 0
    for row in range(len(placed)):
        at, end, same = offsets[row], offsets[row + 1], True
        for token in range(id_offsets[row], id_offsets[row + 1]):
            first, last = spelling_offsets[ids[token]], spelling_offsets[ids[token] + 1]
            first += first < last and spellings[first] == BLANK and (at == end or text[at] != BLANK)
            if last - first > end - at:
                same = False
                break
            for step in range(last - first):
                same &= spellings[first + step] == text[at + step]
            while marked < len(starts) and stops[marked] <= at:
                marked += 1
            # A space that the tokenizer made belongs with the character after it.
            mask[token] = marked < len(starts) and starts[marked] < min(at + max(last - first, 1), end)
            at += last - first
        placed[row] = same and at == end
    return 0
