"""Decode many rows at once, to the same texts as `Tokenizer.decode`."""

import numpy as np
import tokenizers

from tokenloom import utf8
from tokenloom.ragged import Ragged
from tokenloom.tokenizer.tokenizer import Tokenizer

# Below this many ids, the library is done before the table is made.
_WORTH_A_TABLE = 1 << 17


def decode_rows(tokenizer: Tokenizer, ids: Ragged) -> Ragged:
    """Each row's text, as UTF-8, with its special tokens."""
    # This raises the error for an id that the tokenizer lacks, which the library would pass over.
    tokenizer.decode([ids.values.min(), ids.values.max()] if len(ids.values) else [])
    has_bytes = isinstance(tokenizer.reference.library.decoder, tokenizers.decoders.ByteLevel)
    if not has_bytes or (len(ids.values) < _WORTH_A_TABLE and _spell_bytes not in tokenizer.derived):
        return _by_library(tokenizer, ids)
    if _spell_bytes not in tokenizer.derived:
        tokenizer.derived[_spell_bytes] = _spell_bytes(tokenizer)
    spelled = tokenizer.derived[_spell_bytes].take(ids.values)
    texts = Ragged(spelled.values, spelled.offsets[ids.offsets])
    # A row may start or end inside a character.
    if broken := utf8.invalid_rows(texts):
        mended = [bytes(texts[row]).decode(errors="replace") for row in broken]
        return texts.replace(np.array(broken), utf8.from_strings(mended))
    return texts


def _by_library(tokenizer: Tokenizer, ids: Ragged) -> Ragged:
    return utf8.from_strings(tokenizer.reference.library.decode_batch(ids.to_list(), skip_special_tokens=False))


def _spell_bytes(tokenizer: Tokenizer) -> Ragged:
    """The bytes of each id. A byte-level alphabet keeps the printable bytes, and numbers the rest from 256."""
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    kept = [ord(letter) for letter in letters if ord(letter) < 256]
    byte_of = dict(zip(letters, kept + sorted(set(range(256)) - set(kept)), strict=True))
    tokens = (tokenizer.reference.library.id_to_token(id_) or "" for id_ in range(tokenizer.vocab_size))
    rows = [[*map(byte_of.__getitem__, token)] if byte_of.keys() >= set(token) else token.encode() for token in tokens]
    return Ragged.from_lists(rows, np.uint8)
