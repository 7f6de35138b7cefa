"""Cut long texts where the ids cannot change, so that threads share them and the reference's memory is bounded."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from tokenloom import utf8
from tokenloom.ragged import Array, Ragged
from tokenloom.tokenizer.engine import PROBES
from tokenloom.tokenizer.reference import Reference

# Plain Latin, Greek and Cyrillic letters, and most CJK and Hangul: none turns into a space or joins one.
_LETTERS = rb"[A-Za-z]", rb"\xce[\xb1-\xbf]|\xd0[\x90-\xbf]|[\xcf\xd1][\x80-\x89]", rb"[\xe5-\xe9\xeb\xec].."
# The space comes first, which lets the search skip ahead to it.
_PLACE = re.compile(
    rb" (?:%b)(?=%b)" % (b"|".join(rb"(?<=(?:%b) )" % letter for letter in _LETTERS), b"|".join(_LETTERS))
)
_LOCAL_NORMALIZERS = {
    "NFC",
    "NFD",
    "NFKC",
    "NFKD",
    "Lowercase",
    "StripAccents",
    "BertNormalizer",
    "Nmt",
    "Precompiled",
    "Prepend",
    "Strip",
}
_LOCAL_PATTERNS = ({"String": " "}, {"Regex": " {2,}"}, {"Regex": r"\s+"})
_LOCAL_PRE_TOKENIZERS = {
    "BertPreTokenizer",
    "ByteLevel",
    "Digits",
    "Metaspace",
    "Punctuation",
    "Whitespace",
    "WhitespaceSplit",
}


class Slicer:
    """Cuts at a single space between two letters, if this tokenizer never looks across one."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference

    def slice(self, texts: Ragged, size: int) -> tuple[Ragged, Array]:
        """Slices of about `size` bytes, and for each text the index of its first, with their count last."""
        long = np.flatnonzero(texts.lengths > 2 * size)
        if not len(long) or self._skip is None:
            return texts, np.arange(len(texts.offsets))
        cuts = []
        for at, end in zip(texts.offsets[long].tolist(), texts.offsets[long + 1].tolist(), strict=True):
            while place := _PLACE.search(texts.values.data, at + size, end):
                cuts.append(at := place.start())
        return _cut(texts, np.array(cuts, np.int64), self._skip)

    def blocks(self, texts: Any, firsts: list[Array]) -> Iterator[Ragged]:
        """Any collection of texts as blocks of slices. `firsts` is filled with the parts of what `slice` gives."""
        firsts.append(np.zeros(1, np.int64))
        total = 0
        for block in utf8.blocks_of(texts):
            sliced, starts = self.slice(block, utf8.BLOCK_BYTES // 2)
            firsts.append(starts[1:] + total)
            total += len(sliced)
            yield from sliced.blocks(utf8.BLOCK_BYTES)

    @cached_property
    def _skip(self) -> int | None:
        """1 if the space is left out, since each slice gets a prefix that stands for it. None if no cut is safe."""
        reference = self._reference
        if reference.definition.hashes:
            return 0
        if not self._is_local():
            return None
        texts = utf8.from_strings(PROBES)
        whole = reference.encode(texts)[0].to_list()
        places = [
            start + place.start()
            for start, text in zip(texts.offsets, texts, strict=False)
            for place in _PLACE.finditer(text.data)
        ]
        for skip in (0, 1):
            slices, firsts = _cut(texts, np.array(places), skip)
            ids = reference.encode(slices)[0]
            if Ragged(ids.values, ids.offsets[firsts]).to_list() == whole:
                return skip
        return None

    def _is_local(self) -> bool:
        reference = self._reference
        if not all(
            step["type"] in _LOCAL_NORMALIZERS or step.get("pattern") in _LOCAL_PATTERNS
            for step in reference.normalizers
        ):
            return False
        if not all(step["type"] in _LOCAL_PRE_TOKENIZERS or _is_local_split(step) for step in reference.pre_tokenizers):
            return False
        for token in reference.active_tokens.values():
            touches_letter = token.content[0].isalpha() or token.content[-1].isalpha()
            if re.search(r"\w[ ▁]|[ ▁]\w", token.content) or (
                touches_letter and (token.lstrip or token.rstrip or token.normalized)
            ):
                return False
        library = reference.library
        if len(set(library.encode("ab cd", add_special_tokens=False).word_ids)) > 1:
            return True
        # Nothing splits at spaces, so it is the merges that must not cross one.
        crossing = re.compile(r"[^Ġ]Ġ" if reference.is_byte_level else r"\w[ ▁]")
        return reference.model_type == "BPE" and not any(map(crossing.search, library.get_vocab()))


def _is_local_split(step: dict[str, Any]) -> bool:
    """A pattern built from classes of characters, as in GPT-4's line: no anchors, looking back or wildcards."""
    pattern = "".join(step["pattern"].values()) if step["type"] == "Split" else "."
    outside_classes = re.sub(r"\\[pP]\{\w+\}|\[(\\.|[^\]])*\]|\(\?!\\S\)|\(\?i?:", "", pattern)
    return not re.search(r"[.^$]|\(\?|\\[^srn]|\w\w\w|\w \w", outside_classes.replace(r"\r", "").replace(r"\n", ""))


def _cut(texts: Ragged, cuts: Array, skip: int) -> tuple[Ragged, Array]:
    before = cuts.searchsorted(texts.offsets)
    offsets = np.sort(np.concatenate([texts.offsets - skip * before, cuts - skip * np.arange(len(cuts))]))
    return Ragged(np.delete(texts.values, cuts) if skip else texts.values, offsets), np.arange(len(before)) + before
