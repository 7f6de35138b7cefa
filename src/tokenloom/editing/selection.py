"""Which documents, or which stretches of them, an edit is about."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tokenloom.corpus.corpus import Corpus
from tokenloom.corpus.numbers import NUMBERS, chosen_numbers
from tokenloom.corpus.sources import Source
from tokenloom.errors import InputError, TokenloomError
from tokenloom.ragged import Array
from tokenloom.search.finder import find
from tokenloom.search.lines import documents_at

_FIND = "find:"
_FORMS = "Give document numbers such as 3,10-20, FILE:LINE, find:PHRASE, or @FILE with one of those on each line."


class Chosen(NamedTuple):
    """Stretches of one corpus's documents, in tokens. Without `starts`, the documents are meant whole."""

    corpus: int
    documents: Array
    starts: Array | None = None
    lengths: Array | None = None
    phrase: str | None = None


def select(corpora: list[Corpus], which: Any, default: int | None) -> Iterator[Chosen]:
    """`default` is the corpus that bare numbers belong to. Lines and phrases are looked for in all."""
    if isinstance(which, str) and not NUMBERS.fullmatch(which):
        yield from _spelled(corpora, which, default)
    elif isinstance(which, Source):
        yield from _at(corpora, which.path, which.line, which.item)
    elif hasattr(which, "document") and hasattr(which, "start"):
        yield from _of_hits(corpora, which)
    elif isinstance(which, str | np.ndarray | range) or not isinstance(which, Iterable):
        if default is None:
            raise TokenloomError("In a blend, say which corpus the numbered documents are in, with --corpus.")
        yield Chosen(default, chosen_numbers(which, "document", len(corpora[default])))
    else:
        items = list(which)
        if numbers := [item for item in items if isinstance(item, int | np.integer)]:
            yield from select(corpora, np.array(numbers), default)
        for item in items:
            yield from () if isinstance(item, int | np.integer) else select(corpora, item, default)


def _spelled(corpora: list[Corpus], which: str, default: int | None) -> Iterator[Chosen]:
    if which.startswith(_FIND):
        found = [find(corpus, which.removeprefix(_FIND)) for corpus in corpora]
        if not any(map(len, found)):
            warnings.warn(f"Nothing matches {which!r}.", stacklevel=2)
        for number, hits in enumerate(found):
            yield Chosen(number, hits.document, hits.start, hits.length, which.removeprefix(_FIND))
    elif which.startswith("@"):
        for number, line in numbered_lines(which[1:]):
            try:
                if line.startswith("@"):
                    raise TokenloomError("A list cannot name another list.")
                yield from select(corpora, line, default)
            except TokenloomError as error:
                raise InputError(which[1:], number, "this line cannot be used", str(error)) from None
    elif place := re.fullmatch(r"(?s)(.+):(\d+)(?: \(item (\d+)\))?", which):
        yield from _at(corpora, place[1], int(place[2]), int(place[3] or 0) or None)
    else:
        raise TokenloomError(f"{which!r} names no document. {_FORMS}")


def numbered_lines(path: str | os.PathLike[str]) -> Iterator[tuple[int, str]]:
    """A small text file's lines that are not blank."""
    try:
        lines = Path(path).read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise InputError(str(path), None, "the file is not UTF-8", "Save it as UTF-8.") from None
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip())


def _at(corpora: list[Corpus], path: str, line: int | None, item: int | None) -> list[Chosen]:
    if line is None:
        raise TokenloomError(f"{path} has no source lines. Give the document's number.")
    chosen, failure = [], TokenloomError(f"No document came from {Source(path, line, item)}. See `info --dropped`.")
    for number, corpus in enumerate(corpora):
        try:
            documents = np.asarray(documents_at(corpus, path, line), np.int64)
        except InputError:
            raise
        except TokenloomError as error:  # another member of the blend may have that file
            failure = error if len(corpora) == 1 else failure
            continue
        if item is not None:
            documents = documents[np.array([corpus.source(one).item == item for one in documents], bool)]
        chosen += [Chosen(number, documents)] * bool(len(documents))
    if not chosen:
        raise failure
    return chosen


def _of_hits(corpora: list[Corpus], hits: Any) -> Iterator[Chosen]:
    members, documents, starts, lengths = map(np.atleast_1d, (hits.corpus, hits.document, hits.start, hits.length))
    phrase = query if isinstance(query := getattr(hits, "query", None), str) else None
    for number in chosen_numbers(np.unique(members), "corpus number", len(corpora)).tolist():
        own, corpus = members == number, corpora[number]
        numbers = chosen_numbers(documents[own], "document", len(corpus))
        if (starts[own] + lengths[own] > corpus.lengths[numbers]).any():
            raise TokenloomError(f"These hits do not lie in {corpus.path}. Search the corpus or run that you edit.")
        yield Chosen(number, numbers, starts[own], lengths[own], phrase)
