"""Encode texts in which some stretches are marked, and say which tokens cover a marked character."""

import random
import re
from functools import cached_property
from typing import Any

import numpy as np
import tokenizers

from tokenloom import utf8
from tokenloom.kernels.loader import Kernel
from tokenloom.ragged import Array, Ragged, offsets_of
from tokenloom.tokenizer.audit import audit
from tokenloom.tokenizer.spelling import Spelling
from tokenloom.tokenizer.tokenizer import Tokenizer

# Noncharacters, drawn so that no text can hold them by design. They never reach the ids.
_GUARD = "".join(map(chr, random.SystemRandom().choices(range(0xFDD0, 0xFDF0), k=12)))
_STAND_IN = _GUARD[:6] + "\U0010ffff"

_mark_tokens = Kernel("marking.mark_tokens")


def special_pattern(tokenizer: Tokenizer) -> re.Pattern[str]:
    """Matches any special token, the longest first."""
    specials = [token.content for token in tokenizer.reference.specials.values() if len(token.content) > 1]
    return re.compile("|".join(map(re.escape, sorted(specials, key=len, reverse=True))) or "(?!)")


class Marker:
    """With `guards`, `tokenizer` parses special tokens, but not those that were passed through `guard`."""

    def __init__(self, tokenizer: Tokenizer, *, guards: bool = False) -> None:
        self.tokenizer, self.guards, self.specials = tokenizer, guards, special_pattern(tokenizer)
        self._openers = {token.content[0] for token in tokenizer.reference.specials.values()}

    def holds_special(self, text: str) -> bool:
        # Looking for one character is many times quicker than the pattern.
        return any(map(text.__contains__, self._openers)) and self.specials.search(text) is not None

    def guard(self, typed: str) -> str:
        """Break up each special token in what a user typed, so that it stays text."""
        if not self.guards or not self.holds_special(typed):
            return typed
        return re.sub(f"(?=(?:{self.specials.pattern}))(.)", rf"\1{_GUARD}", typed, flags=re.DOTALL)

    def guard_seams(self, parts: list[dict[str, str]]) -> None:
        """Keep the `text` of consecutive parts from joining into a special token."""
        if self.guards and self.holds_special("".join(part["text"] for part in parts)):
            for part in parts:
                part["text"] += _GUARD

    def encode(
        self, texts: Ragged, starts: Array, stops: Array, audit_bytes: int = 0, workers: int | None = None
    ) -> tuple[Ragged, Ragged]:
        """The ids and their mask. `starts` and `stops` bound the marked bytes of `texts.values`, in order."""
        starts, stops = starts[starts < stops], stops[starts < stops]
        ids = self.tokenizer.encode(texts, workers)
        audit(self.tokenizer, texts, ids, audit_bytes)
        mask, placed = Ragged(np.zeros(len(ids.values), bool), ids.offsets), np.empty(len(texts), bool)
        # A text that its tokens do not spell, as after normalizing, goes the slow way.
        spelled = Spelling.of(self.tokenizer).tokens
        _mark_tokens(
            spelled.values,
            spelled.offsets,
            ids.values,
            ids.offsets,
            texts.values,
            texts.offsets,
            starts,
            stops,
            mask.values,
            placed,
        )
        if self.guards:
            guards = [match.start() for match in re.finditer(_GUARD.encode(), texts.values.data)]
            placed[texts.offsets.searchsorted(guards, "right") - 1] = False
        if placed.all():
            return ids, mask
        marks = np.zeros(len(texts.values) + 1, np.int8)
        marks[starts] += 1
        marks[stops] -= 1
        marked = Ragged(np.cumsum(marks[:-1], dtype=np.int8) > 0, texts.offsets)
        other_ids, other_mask = self._by_offsets(texts.take(~placed), marked.take(~placed))
        return ids.replace(np.flatnonzero(~placed), other_ids), mask.replace(np.flatnonzero(~placed), other_mask)

    @cached_property
    def _stand_ins(self) -> tuple[Any, dict[str, str]]:
        """A reference that parses no special token, but has a stand-in for each that acts just like it."""
        reference = Tokenizer.of(self.tokenizer, parse_special=False).reference
        library = reference.without_controls()
        library.post_processor = None  # it would trim spaces from the offsets
        names = {token.content: f"{_STAND_IN}{id_}{_STAND_IN}" for id_, token in reference.specials.items()}
        flags = ("lstrip", "rstrip", "normalized", "single_word")
        library.add_tokens(
            [
                tokenizers.AddedToken(names[token.content], **{flag: getattr(token, flag) for flag in flags})
                for token in reference.specials.values()
            ]
        )
        return library, names

    def _by_offsets(self, texts: Ragged, marked: Ragged) -> tuple[Ragged, Ragged]:
        """The slow way, for a normalizer that changed the text and for guarded tokens."""
        library, names = self._stand_ins
        swapped = re.compile(f"{_GUARD}|{self.specials.pattern}" if self.tokenizer.parse_special else _GUARD)
        rows, masks = [], []
        for text, data, by_byte in zip(utf8.to_strings(texts), texts, marked, strict=True):
            by_char = by_byte[data & 0xC0 != 0x80]
            widths = np.ones(len(text), np.int64)
            for match in swapped.finditer(text):
                widths[match.start() : match.end()] = 0
                widths[match.start()] = len(names.get(match[0], ""))
            before = offsets_of(np.repeat(by_char, widths))
            encoding = library.encode(
                swapped.sub(lambda match: names.get(match[0], ""), text), add_special_tokens=False
            )
            places = np.array(encoding.offsets, np.int64).reshape(-1, 2)
            # A stand-in is known by its text: the library may give it an id that a real token has.
            pairs = zip(encoding.ids, encoding.tokens, strict=True)
            rows.append([int(token.split(_STAND_IN)[1]) if _STAND_IN in token else id_ for id_, token in pairs])
            masks.append((before[places[:, 1]] > before[places[:, 0]]).tolist())
        return Ragged.from_lists(rows, self.tokenizer.dtype), Ragged.from_lists(masks, bool)
