"""The bytes that each token stands for in a decoded document."""

import re
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import tokenizers

from tokenloom.cache import cached, source_digest
from tokenloom.ragged import Array, Ragged, offsets_of
from tokenloom.tokenizer.tokenizer import Tokenizer
from tokenloom.tokenizer.words.bpe import byte_symbols

# No UTF-8 holds this byte, so a token that is spelled with it matches no text.
NO_TEXT = b"\xff"


def _spell(tokenizer: Tokenizer) -> bytes:
    """Each token is decoded between two plain ones, so that the decoder itself says what it adds to a text."""
    library, size = tokenizer.reference.library, tokenizer.vocab_size
    vocabulary = library.get_vocab()
    plain = vocabulary.get("a", max(set(vocabulary.values()) - tokenizer.reference.added.keys(), default=0))
    one, two = library.decode([plain]), library.decode([plain, plain])
    framed = library.decode_batch([[plain, id_, plain] for id_ in range(size)], skip_special_tokens=False)
    texts = [text[len(one) : len(text) - len(two) + len(one)] for text in framed]
    spelled, alphabet = (
        [text.encode() for text in texts],
        {ord(symbol): byte for byte, symbol in enumerate(byte_symbols())},
    )
    for piece, id_ in vocabulary.items():
        if "\ufffd" not in texts[id_] or "\ufffd" in piece:
            continue
        if byte := re.fullmatch(r"<0x([0-9A-F]{2})>", piece):
            spelled[id_] = bytes.fromhex(byte[1])
        elif library.model.token_to_id(piece) is None:  # an added token, which a byte-level decoder takes for bytes
            spelled[id_] = piece.encode()
        else:  # part of a character, which the decoder could not show
            spelled[id_] = piece.translate(alphabet).encode("latin-1", "replace")
    opener = next((id_ for id_, text in enumerate(texts) if re.fullmatch(r" \w+", text)), None)
    strips_first = opener is not None and not library.decode([opener], False).startswith(" ")
    return msgspec.msgpack.encode(
        [b"".join(spelled), np.array(list(map(len, spelled)), np.int32).tobytes(), strips_first]
    )


@dataclass(frozen=True)
class Spelling:
    tokens: Ragged  # of bytes, by id
    strips_first: bool  # the decoder drops a space that opens a document
    specials: dict[int, str]

    @staticmethod
    def of(tokenizer: Tokenizer) -> "Spelling":
        if Spelling not in tokenizer.derived:
            tokenizer.definition.need_strings("search for text")
            key = tokenizer.definition.digest, tokenizers.__version__, source_digest("tokenizer")
            data, lengths, strips_first = msgspec.msgpack.decode(cached("spellings", key, lambda: _spell(tokenizer)))
            tokens = Ragged(np.frombuffer(data, np.uint8), offsets_of(np.frombuffer(lengths, np.int32)))
            specials = {id_: token.content for id_, token in tokenizer.reference.specials.items()}
            tokenizer.derived[Spelling] = Spelling(tokens, strips_first, specials)
        spelling: Spelling = tokenizer.derived[Spelling]
        return spelling

    def spell(self, ids: Array | Any) -> bytes:
        """An id outside the vocabulary is left out."""
        ids = np.asarray(ids, np.int64)
        ids = ids[(ids >= 0) & (ids < len(self.tokens))]
        starts = self.tokens.offsets[ids]
        return Ragged.from_spans(self.tokens.values, starts, self.tokens.offsets[ids + 1] - starts).values.tobytes()
