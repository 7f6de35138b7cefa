"""Decide which added tokens an engine may match by itself."""

import numpy as np

from tokenloom.kernels.tables import DOUBT, Added
from tokenloom.tokenizer.engine import Unsuitable
from tokenloom.tokenizer.maps import build_trie
from tokenloom.tokenizer.reference import Reference


def matchable_tokens(reference: Reference) -> dict[str, int]:
    """Each string to look for, with its id, or with DOUBT where a plain longest match may be wrong.

    The reference matches in two rounds, before and after normalizing. It finds special tokens even
    where they stay text, and they then hide any other token that they overlap.
    """
    active = reference.active_tokens
    rounds: dict[tuple[bool, bool], set[str]] = {}
    for id_, token in reference.added.items():
        rounds.setdefault((token.normalized, id_ in active), set()).add(token.content)
    tangled = {
        content
        for kind, contents in rounds.items()
        for other, others in rounds.items()
        if kind != other and (kind[1] or other[1])
        for content in _overlapping(contents, others)
    }
    plain = {token.content: id_ for id_, token in active.items()}
    fussy = {token.content for token in active.values() if token.lstrip or token.rstrip or token.single_word}
    return plain | dict.fromkeys(sorted(tangled | fussy), DOUBT)


def _overlapping(contents: set[str], others: set[str]) -> set[str]:
    """Those of `contents` that hold one of `others`, or end as one starts, or start as one ends."""
    heads = {other[:size] for other in others for size in range(1, len(other) + 1)}
    tails = {other[size:] for other in others for size in range(len(other))}
    return {
        content
        for content in contents
        if any(content[at:] in heads or content[: at + 1] in tails for at in range(len(content)))
        or any(other in content for other in others)
    }


def check_raw_matching(reference: Reference) -> None:
    if reference.normalizers and any(token.normalized for token in reference.active_tokens.values()):
        raise Unsuitable("it has added tokens that are matched after normalizing")


def added_table(tokens: dict[str, int]) -> Added:
    keys = [content.encode().decode("latin-1") for content in tokens]
    first_bytes = np.array(sorted({ord(key[0]) for key in keys}), np.uint8)
    trie = build_trie({key: index for index, key in enumerate(keys)})[0]
    return Added(first_bytes, trie, np.array(list(tokens.values()), np.int64))
