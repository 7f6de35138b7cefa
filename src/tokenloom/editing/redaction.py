"""Put a mark in the place of a phrase. Only the words that it touches are tokenized again."""

import re
from collections.abc import Iterator
from itertools import pairwise
from os.path import commonprefix
from typing import NamedTuple

import numpy as np

from tokenloom.ragged import Array
from tokenloom.tokenizer.spelling import Spelling
from tokenloom.tokenizer.tokenizer import Tokenizer


class Stretch(NamedTuple):
    """Tokens to hide. Where they spell `phrase`, what they hold beside it stays."""

    start: int
    stop: int
    phrase: str | None = None


def _runs(flags: Array) -> Iterator[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return zip(edges[::2], edges[1::2], strict=True)


class Redactor:
    def __init__(self, tokenizer: Tokenizer, mark: str) -> None:
        self._tokenizer, self._mark, self._specials = tokenizer, mark, list(tokenizer.reference.specials)
        tokenizer.definition.need_strings("redact text")
        spelled = Spelling.of(tokenizer).tokens
        # By id: whether the token starts with a space. The last entry serves the ids past the vocabulary.
        self._opens_word = np.append(np.append(spelled.values, 0)[spelled.offsets[:-1]] == ord(" "), False)
        self._opens_word[:-1] &= spelled.lengths > 0

    def redact(self, ids: Array, mask: Array, stretches: list[Stretch]) -> tuple[Array, Array, list[str]]:
        """The new ids and mask, and the texts that were hidden. Special tokens stay, and so does where loss starts."""
        special, touched = np.isin(ids, self._specials), np.zeros(len(ids), bool)
        fences = np.diff(mask, prepend=mask[:1]) | special | np.append(False, special[:-1])
        words = np.cumsum(fences | self._opens_word.take(ids, mode="clip"))
        for start, stop, _ in stretches:
            touched[start:stop] = True
        touched = np.isin(words, words[touched]) & ~special
        parts, masks, hidden, done = [], [], list[str](), 0
        lows, highs = np.array([stretch[:2] for stretch in stretches]).T
        for first, last in _runs(touched):
            cuts = first + 1 + np.flatnonzero(fences[first + 1 : last])
            for start, stop in pairwise([first, *cuts.tolist(), last]):
                own = [
                    Stretch(max(low, start) - start, min(high, stop) - start, phrase)
                    for low, high, phrase in map(stretches.__getitem__, np.flatnonzero((lows < stop) & (highs > start)))
                ]
                new = self._tokenizer.encode([self._rewrite(ids[start:stop], own, hidden)])[0]
                parts += [ids[done:start], new]
                masks += [mask[done:start], np.full(len(new), mask[start])]
                done = stop
        return np.concatenate([*parts, ids[done:]]), np.concatenate([*masks, mask[done:]]), hidden

    def _rewrite(self, ids: Array, stretches: list[Stretch], hidden: list[str]) -> str:
        """The text of `ids` with marks in it. What they hide is added to `hidden`."""
        decode = self._tokenizer.decode
        text = decode(ids)
        covered = np.zeros(len(text), bool)
        for start, stop, phrase in stretches:
            # A character that only part of the stretch spells is hidden whole.
            low, high = len(commonprefix([decode(ids[:start]), text])), len(decode(ids[:stop]))
            piece = text[low:high]
            exact = [match.span(1) for match in re.finditer(f"(?=({re.escape(phrase)}))", piece)] if phrase else []
            for first, last in exact or [(len(piece) - len(piece.lstrip()), len(piece.rstrip()))]:
                covered[low + first : low + last] = True
        parts, done = [], 0
        for first, last in _runs(covered):
            parts += [text[done:first], self._mark]
            hidden.append(text[first:last])
            done = last
        return "".join([*parts, text[done:]])
