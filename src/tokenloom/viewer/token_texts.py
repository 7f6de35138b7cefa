"""The text of each token, where a token may hold only part of a character."""

from itertools import pairwise
from typing import Any

import numpy as np

from tokenloom import utf8
from tokenloom.corpus.corpus import Corpus
from tokenloom.ragged import Array, Ragged
from tokenloom.tokenizer.spelling import Spelling


def spelling_of(corpus: Corpus) -> Spelling | None:
    """None unless the corpus has a tokenizer that knows its tokens' text."""
    if not corpus.has_tokenizer or corpus.tokenizer.definition.hashes:
        return None
    return Spelling.of(corpus.tokenizer)


def _spelled(spelling: Spelling, ids: Array) -> Ragged:
    """An id that the tokenizer lacks is spelled as its number, so that a wrong tokenizer is plain to see."""
    known = (ids >= 0) & (ids < len(spelling.tokens))
    spelled = spelling.tokens.take(np.where(known, ids, 0))
    if known.all():
        return spelled
    numbers = utf8.from_strings([f"⟨{id_}⟩" for id_ in ids[~known].tolist()])
    return spelled.replace(np.flatnonzero(~known), numbers)


def _continues(spelled: Ragged) -> Array:
    firsts = np.append(spelled.values, 0)[spelled.offsets[:-1]]
    return np.asarray((firsts & 0xC0 == 0x80) & (spelled.lengths > 0))


def starts_character(corpus: Corpus, ids: Array) -> Array:
    """Whether text can be cut before each of these tokens."""
    spelling = spelling_of(corpus)
    return np.ones(len(ids), bool) if spelling is None else ~_continues(_spelled(spelling, ids))


def describe_tokens(corpus: Corpus, ids: Array, learned: Array) -> dict[str, Any]:
    """`texts[n]` is the text of the tokens from `starts[n]` up to `starts[n + 1]`, or without a tokenizer None.

    Tokens that share a character share a text. A byte that is part of no whole character is a lone surrogate.
    """
    described = {"ids": ids.tolist(), "learned": learned.astype(np.uint8).tolist()}
    if (spelling := spelling_of(corpus)) is None:
        return described | {"texts": None, "starts": list(range(len(ids) + 1)), "special": []}
    spelled = _spelled(spelling, ids)
    starts = np.append(np.flatnonzero(~_continues(spelled) | (np.arange(len(ids)) == 0)), len(ids))
    data = spelled.values.data
    return described | {
        "texts": [str(data[a:b], "utf-8", "surrogateescape") for a, b in pairwise(spelled.offsets[starts].tolist())],
        "starts": starts.tolist(),
        "special": np.flatnonzero(np.isin(ids, list(spelling.specials))).tolist(),
    }
