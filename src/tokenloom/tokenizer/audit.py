"""Check a sample of a fast engine's work against the reference."""

import numpy as np

from tokenloom import utf8
from tokenloom.errors import TokenloomError
from tokenloom.ragged import Ragged
from tokenloom.tokenizer.tokenizer import Tokenizer

_LONGEST = 4096


def audit(tokenizer: Tokenizer, texts: Ragged, ids: Ragged, budget: int) -> None:
    """Compare about `budget` bytes of evenly spread texts. Of a long text, the opening is encoded again."""
    if not budget or not len(texts) or tokenizer.engine == tokenizer.reference.name:
        return
    sizes = np.minimum(texts.lengths, _LONGEST) + 32
    for row in range(0, len(texts), -(-int(sizes.sum()) // budget)):
        text = texts[row][:_LONGEST].tobytes().decode(errors="ignore")
        ours = ids[row] if len(texts[row]) <= _LONGEST else tokenizer.encode(utf8.from_strings([text]))[0]
        if ours.tolist() != tokenizer.reference.encodings([text])[0].ids:
            raise TokenloomError(
                f"The audit found that the {tokenizer.engine} engine and `tokenizers` disagree on the text that starts "
                f"{text[:60]!r}, so the build was stopped. Build with --engine tokenizers --overwrite, and report this."
            )
