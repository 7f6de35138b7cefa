"""Before and after, as people read them."""

from collections.abc import Iterator
from os.path import commonprefix
from typing import Any

import numpy as np

from tokenloom.corpus.corpus import Corpus
from tokenloom.editing.changes import Changes
from tokenloom.ragged import Array
from tokenloom.run.patches import reading_corpus
from tokenloom.run.run import Run

_CONTEXT, _LONGEST = 40, 400


def _near_the_change(old: Array, new: Array) -> tuple[Array, Array]:
    """More of each than an excerpt can show, so that a huge document is not decoded whole."""
    both = min(len(old), len(new))
    same = int(np.append(old[:both] != new[:both], True).argmax())
    near = slice(max(0, same - 8 * _CONTEXT), same + 16 * _LONGEST)
    if max(len(old), len(new)) > near.stop:
        # Cut both where the same tokens follow, if that is in reach.
        tail = int(np.append(old[::-1][: both - same] != new[::-1][: both - same], True).argmax()) - 8 * _CONTEXT
        old, new = (ids[: len(ids) - max(0, tail)] for ids in (old, new))
    return old[near], new[near]


def _texts(corpus: Corpus, before: Array, after: Array | None) -> dict[str, str | None]:
    """The two texts from a little before they part to a little after they meet again."""
    old, new = (
        corpus.tokenizer.decode(ids) if corpus.has_tokenizer else " ".join(map(str, ids.tolist()))
        for ids in _near_the_change(before, before[:0] if after is None else after)
    )
    same = len(commonprefix([old, new]))
    start, tail = max(0, same - _CONTEXT), max(0, len(commonprefix([old[same:][::-1], new[same:][::-1]])) - _CONTEXT)

    def excerpt(text: str) -> str:
        stop = min(len(text) - tail, start + _LONGEST)
        return "…" * (start > 0) + text[start:stop] + "…" * (stop < len(text))

    return {"before": excerpt(old), "after": None if after is None else excerpt(new)}


def of_documents(changes: Changes) -> Iterator[dict[str, Any]]:
    corpus = changes.corpus
    for document in map(int, changes.documents):
        place = {"corpus": str(corpus.path), "document": document, "source": vars(corpus.source(document))}
        after = changes.rewritten[document].ids if document in changes.rewritten else None
        yield {"change": changes.reason(document), **place, **_texts(corpus, corpus[document], after)}


def of_injections(old: Run, new: Run) -> Iterator[dict[str, Any]]:
    """`old` and `new` differ only in their patches."""
    for sample in dict.fromkeys(new.patches.samples[len(old.patches) :].tolist()):
        before, after = (row.tokens[: row.length] for row in (old.sample(sample), new.sample(sample)))
        place = {"sample": sample, "step": sample // old.batch_size + 1, "row": sample % old.batch_size}
        yield {"change": "injected", **place, **_texts(reading_corpus(old.corpora), before, after)}
