"""Tables for WordPiece."""

import string

import numpy as np
import tokenizers

from tokenloom.kernels.tables import Kind, Trie, WordPieces
from tokenloom.ragged import Array, Ragged
from tokenloom.tokenizer import characters, cudf
from tokenloom.tokenizer.engine import Unsuitable
from tokenloom.tokenizer.maps import build_map, build_trie
from tokenloom.tokenizer.reference import Reference
from tokenloom.tokenizer.words.spelling import check_ascii, end_kinds, marked_spelling

# Each of these treats a character the same wherever it stands, but for the order of combining marks.
_PER_CHARACTER = {"BertNormalizer", "Lowercase", "NFD", "StripAccents"}


def check(reference: Reference) -> None:
    if any(step["type"] not in _PER_CHARACTER for step in reference.normalizers):
        raise Unsuitable("its normalizer is not BERT's")
    if [step["type"] for step in reference.pre_tokenizers] != ["BertPreTokenizer"]:
        raise Unsuitable("its pre-tokenizer is not BERT's")


def derive(reference: Reference) -> WordPieces:
    model, library = reference.model(), reference.library
    if model["unk_token"] not in model["vocab"]:
        raise Unsuitable("its unknown token is not in its vocabulary")
    spelled = characters.spelled(library.normalizer or tokenizers.normalizers.Sequence([]))
    spelling = marked_spelling(spelled, library.pre_tokenizer)
    first, last = end_kinds(spelling)
    kinds = np.where((first > 0) & (last > 0), Kind.ALONE, Kind.OTHER).astype(np.uint8)
    kinds[(first == Kind.SPACE) & (spelled.lengths == 1)] = Kind.SPACE
    check_ascii(kinds, {Kind.SPACE: b" \t\n\r", Kind.ALONE: string.punctuation.encode()})

    prefix = model["continuing_subword_prefix"]
    if hashes := reference.definition.hashes:
        pieces, continuation = Trie(build_map(hashes.keys, hashes.ids, 16), 0), cudf.key_of(prefix)
        doubtful = np.zeros(characters.CODE_POINTS, bool)
    else:
        pieces, continuation = build_trie(model["vocab"], prefix)
        doubtful = _reorderable(spelled, "".join(model["vocab"]), library.normalizer)
    unknown, longest = model["vocab"][model["unk_token"]], model["max_input_chars_per_word"]
    return WordPieces(kinds, spelling, doubtful, pieces, bool(hashes), continuation, unknown, longest)


def _reorderable(spelled: Ragged, vocabulary: str, normalizer: object) -> Array:
    """The code points that become a mark which decomposition may move, and which some piece holds.

    A mark that no piece holds makes its word unknown in any order.
    """
    decompose = tokenizers.normalizers.NFD().normalize_str
    decomposes = normalizer is not None and "é" not in normalizer.normalize_str("é")  # type: ignore[attr-defined]
    moving = np.zeros(characters.CODE_POINTS, bool)
    for char in set(vocabulary) if decomposes else ():
        # U+0345 has the highest combining class and U+0334 the lowest, so any mark swaps with one of them.
        moving[ord(char)] = any(decompose(pair) == pair[::-1] for pair in ("\u0345" + char, char + "\u0334"))
    return np.diff(np.append(0, np.cumsum(moving[spelled.values]))[spelled.offsets]) > 0
