"""Tables for Unigram."""

import base64
from typing import Any

import numpy as np
import tokenizers

from tokenloom.kernels.tables import Grapheme, Kind, Spelling, Unigram
from tokenloom.ragged import Array, Ragged, offsets_of
from tokenloom.tokenizer import characters
from tokenloom.tokenizer.engine import Unsuitable
from tokenloom.tokenizer.maps import build_trie
from tokenloom.tokenizer.reference import Reference
from tokenloom.tokenizer.words.spelling import check_ascii, end_kinds, marked_spelling

_MARKER = "▁"
_METASPACE = {"type": "Metaspace", "replacement": _MARKER, "prepend_scheme": "always", "split": True}
_DROP_SPACES = {"type": "WhitespaceSplit"}
_SQUEEZE_SPACES = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}
_UNKNOWN_PENALTY = 10.0


def check(reference: Reference) -> None:
    first, *rest = reference.normalizers or [{}]
    steps = [*rest, *reference.pre_tokenizers]
    known = ([_DROP_SPACES, _METASPACE], [_SQUEEZE_SPACES, _METASPACE], [_SQUEEZE_SPACES, _DROP_SPACES, _METASPACE])
    if first.get("type") != "Precompiled" or steps not in known:
        raise Unsuitable("its normalizer and pre-tokenizer are not those of T5 and XLM-R")


def derive(reference: Reference) -> Unigram:
    model = reference.model()
    if model["byte_fallback"] or model["unk_id"] is None:
        raise Unsuitable("it has byte fallback, or no unknown token")
    rules = base64.b64decode(reference.normalizers[0]["precompiled_charsmap"])
    normalizer, splitter = (tokenizers.normalizers.Precompiled(rules), tokenizers.pre_tokenizers.WhitespaceSplit())
    trie_end = 4 + int.from_bytes(rules[:4], "little")
    spelled = characters.spelled(normalizer)
    spelling = marked_spelling(spelled, splitter)
    replacements = marked_spelling(_replacements(rules[trie_end:]), splitter)
    graphemes = _graphemes()

    first, last = end_kinds(spelling)
    kinds = np.where((first == 0) & (last == 0), Kind.LETTER, Kind.OTHER).astype(np.uint8)
    kinds[(spelled.lengths == 1) & (np.append(spelled.values, 0)[spelled.offsets[:-1]] == ord(" "))] = Kind.SPACE
    kinds[np.isin(graphemes, (Grapheme.JOINS, Grapheme.PREPENDS))] = Kind.OTHER
    check_ascii(kinds, {Kind.SPACE: b" \t\n\r", Kind.LETTER: bytes(range(33, 127))})
    if normalizer.normalize_str("\r\n").strip(" "):
        raise Unsuitable("its normalizer does not make a space of a line break")

    scores = [score for _, score in model["vocab"]]
    pieces, _ = build_trie({piece: id_ for id_, (piece, _) in enumerate(model["vocab"])})
    # Each space that a character becomes may bring a marker with it.
    spelling = spelling._replace(growth=spelling.growth + 1)
    return Unigram(
        kinds,
        spelling,
        graphemes,
        np.frombuffer(rules[4:trie_end], np.uint32),
        Spelling(replacements.chars, replacements.offsets, 0),
        _DROP_SPACES in reference.pre_tokenizers,
        pieces,
        np.array([*scores, min(scores) - _UNKNOWN_PENALTY]),
        model["unk_id"],
    )


def _replacements(pool: bytes) -> Ragged:
    """The pool's NUL-ended strings, as a row for each byte offset at which one starts."""
    strings = pool.split(b"\0")[:-1]
    lengths = np.zeros(len(pool), np.int64)
    lengths[offsets_of(np.array([len(string) + 1 for string in strings]))[:-1]] = [len(s.decode()) for s in strings]
    return Ragged(characters.code_points(b"".join(strings).decode()), offsets_of(lengths))


def _graphemes() -> Array:
    """How the reference clusters characters, seen through a quirk: a rule swallows its whole grapheme."""
    mark = "\u0301"
    graphemes = np.zeros(characters.CODE_POINTS, np.uint8)
    graphemes[characters.normalized(_one_rule(mark), after=mark + mark).lengths == 2] = Grapheme.CONTROL
    graphemes[characters.normalized(_one_rule("a"), before="a").lengths == 1] = Grapheme.JOINS
    graphemes[characters.normalized(_one_rule("a"), after="a" + mark).lengths == 3] = Grapheme.PREPENDS
    return graphemes


def _one_rule(char: str) -> Any:
    """A normalizer that turns `char` into "b". Its double array has a block of 256 units for each byte."""
    key = char.encode()
    units = np.zeros(256 * (len(key) + 2), np.uint32)
    units[0] = 256 << 10
    for depth, byte in enumerate(key, 1):
        node = 256 * depth ^ byte
        units[node] = (node ^ 256 * (depth + 1)) << 10 | (depth == len(key)) << 8 | byte
    units[-256] = 1 << 31
    return tokenizers.normalizers.Precompiled(units.nbytes.to_bytes(4, "little") + units.tobytes() + b"b\0")
