"""Tables for byte-level BPE."""

import numpy as np
import tokenizers

from tokenloom.kernels.tables import NO_MERGE, BytePairs, Kind
from tokenloom.tokenizer import characters
from tokenloom.tokenizer.engine import Unsuitable
from tokenloom.tokenizer.maps import MOST_NODES, build_map
from tokenloom.tokenizer.reference import Reference

_DIGITS = {"type": "Digits", "individual_digits": True}


def byte_symbols() -> list[str]:
    """The character that stands for each byte: itself where printable, else the next one from U+0100."""
    printable = set(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    spare = iter(sorted(symbol for symbol in printable if ord(symbol) > 255))
    return [chr(byte) if chr(byte) in printable else next(spare) for byte in range(256)]


def check(reference: Reference) -> None:
    *before, last = reference.pre_tokenizers or [{}]
    if reference.normalizers:
        raise Unsuitable("it normalizes text before BPE")
    if before not in ([], [_DIGITS]) or last.get("type") != "ByteLevel":
        raise Unsuitable("its split pattern is not GPT-2's")
    if not last["use_regex"] or last["add_prefix_space"]:
        raise Unsuitable("its split pattern is not GPT-2's")
    model = reference.library.model
    if model.ignore_merges or model.byte_fallback or model.continuing_subword_prefix or model.end_of_word_suffix:
        raise Unsuitable("its BPE does more than merge bytes")


def derive(reference: Reference) -> BytePairs:
    model = reference.model()
    tokens = [*byte_symbols(), *map("".join, model["merges"])]
    symbol_of = {token: symbol for symbol, token in enumerate(tokens)}
    ids = np.array([model["vocab"].get(token, -1) for token in tokens], np.int32)
    if model["unk_token"] and ids.min() < 0:
        raise Unsuitable("it maps some bytes to an unknown token")
    if len(symbol_of) < len(tokens) or len(tokens) > MOST_NODES:
        raise Unsuitable("several merges make one token, or there are too many")

    byte_of = {token: byte for byte, token in enumerate(tokens[:256])}
    byte_ranks = np.full(1 << 16, -1, np.int32)
    pairs = {}
    for rank, (left, right) in enumerate(model["merges"]):
        if left in symbol_of and right in symbol_of:
            pairs[symbol_of[left] << 21 | symbol_of[right]] = rank
        if left[-1] in byte_of and right[0] in byte_of:
            seam = byte_of[left[-1]] << 8 | byte_of[right[0]]
            if len(left + right) == 2:
                byte_ranks[seam] = rank
            elif byte_ranks[seam] < 0:
                byte_ranks[seam] = NO_MERGE

    kinds = np.zeros(characters.CODE_POINTS, np.uint8)
    for kind, pattern in ((Kind.LETTER, r"\p{L}"), (Kind.NUMBER, r"\p{N}"), (Kind.SPACE, r"\s")):
        kinds[characters.matching(pattern)] = kind
    digits_alone = len(reference.pre_tokenizers) > 1
    if digits_alone:
        digits = tokenizers.pre_tokenizers.Digits(individual_digits=True)
        kinds[characters.split_by(digits, characters.characters())[1]] = Kind.ALONE
    ranks = build_map(np.array(list(pairs), np.int64), np.array(list(pairs.values()), np.int64))
    return BytePairs(kinds, digits_alone, byte_ranks, ranks, ids)
