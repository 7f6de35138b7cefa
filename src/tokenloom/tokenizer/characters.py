"""Ask the reference about every code point, so that our tables follow its Unicode version and its quirks."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tokenizers

from tokenloom.ragged import Array, Ragged, offsets_of

CODE_POINTS = 0x110000
# A symbol of four bytes that no normalizer changes, makes, or joins to its neighbours.
FENCE = "\U0001d300"


def code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le"), np.int32)


def _alphabet() -> Iterator[str]:
    """All characters, a few at a time to bound the reference's memory. U+FFFD stands in for surrogates."""
    everything = np.arange(CODE_POINTS, dtype=np.int32)
    everything[0xD800:0xE000] = 0xFFFD
    for part in np.split(everything, 68):
        yield part.tobytes().decode("utf-32-le")


def _mask(members: Callable[[str], str]) -> Array:
    mask = np.zeros(CODE_POINTS, bool)
    for part in _alphabet():
        mask[code_points(members(part))] = True
    return mask


def matching(character_class: str) -> Array:
    """A mask of the code points in a class of the reference's regular expressions."""
    keep = tokenizers.normalizers.Replace(tokenizers.Regex(f"[^{character_class}]+"), "")
    return _mask(keep.normalize_str)


def split_by(pre_tokenizer: Any, among: Array) -> tuple[Array, Array]:
    """Masks of the code points, of those in `among`, that a pre-tokenizer drops and that it sets alone."""
    chars = "".join(map(chr, np.flatnonzero(among)))
    dropped, alone = among.copy(), np.zeros(CODE_POINTS, bool)
    for start in range(0, len(chars), 1 << 14):
        pieces = [
            piece for piece, _ in pre_tokenizer.pre_tokenize_str(f"aa{'aa'.join(chars[start : start + (1 << 14)])}aa")
        ]
        dropped[code_points("".join(pieces))] = False
        alone[code_points("".join(piece for piece in pieces if len(piece) == 1))] = True
    return dropped, alone


def characters() -> Array:
    """A mask of the code points that text can hold."""
    mask = np.ones(CODE_POINTS, bool)
    mask[0xD800:0xE000] = False
    return mask


def normalized(normalizer: Any, before: str = "", after: str = "") -> Ragged:
    """What a normalizer makes of each code point between `before` and `after`. The fence's row is that of "a"."""
    values, lengths = [], []
    for part in _alphabet():
        text = before + f"{after}{FENCE}{before}".join(part.replace(FENCE, "a")) + after + FENCE
        chars = code_points(normalizer.normalize_str(text))
        fences = chars == ord(FENCE)
        values.append(chars[~fences])
        lengths.append(np.diff(np.flatnonzero(fences), prepend=-1) - 1)
    return Ragged(np.concatenate(values), offsets_of(np.concatenate(lengths)))


def spelled(normalizer: Any) -> Ragged:
    """What a normalizer makes of each code point alone."""
    spelling = normalized(normalizer)
    spelling[ord(FENCE)][:] = code_points(normalizer.normalize_str(FENCE))
    return spelling
