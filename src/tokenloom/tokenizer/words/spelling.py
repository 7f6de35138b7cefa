"""A normalizer as a table, with each character that it gives marked by how the pre-tokenizer treats it."""

from typing import Any

import numpy as np

from tokenloom.kernels.tables import Kind, Spelling
from tokenloom.ragged import Array, Ragged
from tokenloom.tokenizer import characters
from tokenloom.tokenizer.engine import Unsuitable


def marked_spelling(spelled: Ragged, pre_tokenizer: Any) -> Spelling:
    given = np.zeros(characters.CODE_POINTS, bool)
    given[spelled.values] = True
    dropped, alone = characters.split_by(pre_tokenizer, given)
    kinds = dropped * Kind.SPACE + alone * Kind.ALONE
    chars = (spelled.values | kinds[spelled.values] << 21).astype(np.int32)
    widths = 1 + np.searchsorted([0x80, 0x800, 0x10000], np.arange(len(spelled)), "right")
    return Spelling(chars, spelled.offsets.astype(np.int32), int(np.ceil(spelled.lengths / widths).max()))


def end_kinds(spelling: Spelling) -> tuple[Array, Array]:
    """The kinds of the first and last character that each code point becomes, or -1 where it vanishes."""
    starts, ends = spelling.offsets[:-1], spelling.offsets[1:]
    kinds = np.append(spelling.chars >> 21, -1)
    return np.where(starts < ends, kinds[starts], -1), np.where(starts < ends, kinds[ends - 1], -1)


def check_ascii(kinds: Array, expected: dict[Kind, bytes]) -> None:
    """The kernels sort ASCII by comparisons of their own, which must agree with the table."""
    for kind, members in expected.items():
        if (kinds[list(members)] != kind).any():
            raise Unsuitable("its normalizer changes what ASCII characters are")
