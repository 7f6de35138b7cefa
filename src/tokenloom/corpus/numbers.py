"""Chosen documents, samples or steps, as users write them."""

import re
from typing import Any

import numpy as np

from tokenloom.errors import TokenloomError, check_index
from tokenloom.ragged import Array

NUMBERS = re.compile(r" *\d+(-\d+)? *(, *\d+(-\d+)? *)*", re.ASCII)


def chosen_numbers(choice: Any, noun: str, count: int, first: int = 0) -> Array:
    """`choice` is a number, an iterable of them, or text such as "3,10-20", which includes both ends."""
    if isinstance(choice, str):
        if not NUMBERS.fullmatch(choice):
            raise TokenloomError(f"The {noun}s are {choice!r}. Give numbers or ranges, such as 3,10-20.")
        ranges = [[int(end) for end in part.split("-")] for part in choice.split(",")]
        for ends in ranges:
            check_index(noun, ends[-1], count, first)
            if ends[0] > ends[-1]:
                raise TokenloomError(f"The range {ends[0]}-{ends[-1]} runs backwards. Put the lower {noun} first.")
        numbers = np.concatenate([np.arange(ends[0], ends[-1] + 1) for ends in ranges])
    else:
        numbers = np.ravel(choice if isinstance(choice, np.ndarray) or np.isscalar(choice) else list(choice))
    if len(numbers) and numbers.dtype.kind not in "iu":
        raise TokenloomError(f"The {noun}s are of type {numbers.dtype}. Give whole numbers.")
    for extreme in (numbers.min(), numbers.max()) if len(numbers) else ():
        check_index(noun, int(extreme), count, first)
    return numbers.astype(np.int64)


def as_ranges(numbers: Array) -> list[list[int]]:
    """The first and last of each stretch of consecutive numbers."""
    firsts = np.flatnonzero(np.diff(numbers, prepend=-2) != 1)
    return list(np.stack([numbers[firsts], numbers[np.roll(firsts, -1) - 1]], axis=1).tolist())
