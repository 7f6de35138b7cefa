"""Compare every id of the three corpora with `tokenizers`. Usage: exactness.py DATA MEGABYTES TOKENIZER..."""

import sys

import numpy as np
from measure import CORPORA, heading, row, texts_of

import tokenloom as tl


def main(data: str, megabytes: str, *names: str) -> None:
    heading("Tokenizer", "Engine", "Corpus", "Tokens", "Equal")
    failed = False
    for name in names:
        fast, reference = tl.Tokenizer(name), tl.Tokenizer(name, engine="tokenizers")
        for corpus in CORPORA:
            texts = texts_of(data, corpus, float(megabytes))
            ours, theirs = fast.encode(texts), reference.encode(texts)
            equal = np.array_equal(ours.offsets, theirs.offsets) and np.array_equal(ours.values, theirs.values)
            row(name, fast.engine, corpus, f"{len(theirs.values):,}", equal)
            failed |= not equal
    sys.exit(failed)


if __name__ == "__main__":
    main(*sys.argv[1:])
