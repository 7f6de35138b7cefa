"""A document: a page of its tokens, and the steps that saw it."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from tokenloom.corpus.corpus import Corpus
from tokenloom.errors import check_index
from tokenloom.ragged import Array
from tokenloom.run.trace import sightings
from tokenloom.viewer.subject import Subject
from tokenloom.viewer.token_texts import describe_tokens, starts_character

_PAGE_TOKENS = 4096
_PAGE_SIGHTINGS = 100
_LOOK_BACK = 64
_DOWNLOAD_LINES = 4096


def _corpus(subject: Subject, number: int, document: int | None = None) -> Corpus:
    check_index("corpus number", number, len(subject.corpora))
    if document is not None:
        check_index("document", document, len(subject.corpora[number]))
    return subject.corpora[number]


def _cut(corpus: Corpus, ids: Array, place: int) -> int:
    """The last place up to this one that is not inside a character."""
    if place >= len(ids):
        return len(ids)
    first = max(0, place - _LOOK_BACK)
    clean = np.flatnonzero(starts_character(corpus, ids[first : place + 1]))
    return first + int(clean[-1]) if len(clean) else place


def describe_page(subject: Subject, number: int, document: int, first: int) -> dict[str, Any]:
    """The tokens from about `first`. Only those are read, however long the document is."""
    corpus = _corpus(subject, number, document)
    length = int(corpus.lengths[document])
    check_index("token", first, max(length, 1))
    page = {"source": vars(corpus.source(document)), "length": length, "size": _PAGE_TOKENS, "learned": None}
    if not corpus.has_tokens:
        return page | {"start": 0, "stop": length}
    ids = corpus[document]
    start, stop = _cut(subject.reading, ids, first), _cut(subject.reading, ids, first + _PAGE_TOKENS)
    if corpus.has_masks:
        page["learned"] = int(corpus.loss_mask(document).sum())
    learned = corpus.loss_mask(document)[start:stop] if corpus.has_masks else np.ones(stop - start, bool)
    return page | {"start": start, "stop": stop, "tokens": describe_tokens(subject.reading, ids[start:stop], learned)}


def describe_sightings(subject: Subject, number: int, document: int, first: int) -> dict[str, Any]:
    length = _corpus(subject, number, document).lengths[document]
    seen = sightings(subject.run, number, np.array([document]), np.array([0]), np.array([length]))
    page = [dict(zip(seen.dtype.names, one, strict=True)) for one in seen[first : first + _PAGE_SIGHTINGS].tolist()]
    return {"total": len(seen), "steps": len(np.unique(seen["step"])), "sightings": page}


def dropped(subject: Subject, number: int) -> Iterator[str]:
    """The corpus's ledger of the records that made no document, many lines at a time."""
    lines = (json.dumps(record._asdict()) + "\n" for record in _corpus(subject, number).dropped())
    return iter(lambda: "".join(islice(lines, _DOWNLOAD_LINES)), "")
