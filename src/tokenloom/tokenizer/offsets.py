"""Which characters each token stands for."""

import numpy as np

from tokenloom import utf8
from tokenloom.ragged import Ragged
from tokenloom.tokenizer.reference import BATCH_BYTES
from tokenloom.tokenizer.tokenizer import Tokenizer


def character_offsets(tokenizer: Tokenizer, texts: Ragged) -> tuple[Ragged, Ragged]:
    """Each token's first character and the one after its last, as the reference reports them."""
    tokenizer.definition.need_strings("give character offsets")
    starts, ends = [Ragged.from_lists([])], [Ragged.from_lists([])]
    for block in texts.blocks(BATCH_BYTES):
        pairs = [encoding.offsets for encoding in tokenizer.reference.encodings(utf8.to_strings(block), offsets=True)]
        flat = np.array([place for row in pairs for pair in row for place in pair], np.int32)
        rows = np.cumsum([0, *map(len, pairs)])
        starts.append(Ragged(flat[0::2], rows))
        ends.append(Ragged(flat[1::2], rows))
    return Ragged.concat(starts), Ragged.concat(ends)
