"""A phrase: its hits, a page at a time or as a download, and the tokens that follow it."""

import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from tokenloom.search.finder import find, next_tokens
from tokenloom.search.hits import Hit, Hits
from tokenloom.search.patterns import parse_ids
from tokenloom.spreadsheet import csv_line
from tokenloom.viewer.subject import Subject
from tokenloom.viewer.token_texts import describe_tokens

_PAGE_HITS, _DOWNLOAD_HITS = 50, 2048
_CONTEXT = 24
_LISTED_STEPS, _LISTED_TOKENS = 3, 20
_COLUMNS = "corpus", "document", "start", "length", "path", "line", "item", "before", "text", "after", "steps"


def _query(phrase: str, is_ids: bool) -> str | list[int]:
    return parse_ids(phrase) if is_ids else phrase


class Searches:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._find = lru_cache(4)(self._find_anew)  # so that a later page does not search again

    def _find_anew(self, phrase: str, is_ids: bool) -> Hits:
        return find(self._subject.source, _query(phrase, is_ids), context=_CONTEXT)

    def describe_page(self, phrase: str, is_ids: bool, first: int) -> dict[str, Any]:
        hits = self._find(phrase, is_ids)
        return {"total": len(hits), "hits": list(map(_describe_hit, hits[first : first + _PAGE_HITS]))}

    def describe_next(self, phrase: str, is_ids: bool) -> dict[str, Any]:
        ids, counts = next_tokens(self._subject.source, _query(phrase, is_ids))
        alone = (describe_tokens(self._subject.reading, id_[None], np.ones(1)) for id_ in ids[:_LISTED_TOKENS])
        tokens = [
            {"id": token["ids"][0], "text": token["texts"] and token["texts"][0], "count": int(count)}
            for token, count in zip(alone, counts, strict=False)
        ]
        return {"tokens": tokens, "total": int(counts.sum()), "distinct": len(ids)}

    def _pages(self, phrase: str, is_ids: bool) -> Iterator[list[Hit]]:
        """Not a generator, so that a bad query is refused before the download starts."""
        hits = self._find(phrase, is_ids)
        return (hits[first : first + _DOWNLOAD_HITS] for first in range(0, len(hits), _DOWNLOAD_HITS))

    def as_json_lines(self, phrase: str, is_ids: bool) -> Iterator[str]:
        pages = self._pages(phrase, is_ids)
        return ("".join(json.dumps(hit.to_dict(), ensure_ascii=False) + "\n" for hit in page) for page in pages)

    def as_csv(self, phrase: str, is_ids: bool) -> Iterator[str]:
        # Without a byte-order mark, Excel reads UTF-8 as the local code page.
        header = "\ufeff" + csv_line(_COLUMNS)
        return chain([header], ("".join(map(_csv_row, page)) for page in self._pages(phrase, is_ids)))


def _describe_hit(hit: Hit) -> dict[str, Any]:
    described = {name: value for name, value in hit.to_dict().items() if name != "steps"}
    return described | {"sightings": described.get("sightings", [])[:_LISTED_STEPS], "seen": len(hit.sightings)}


def _csv_row(hit: Hit) -> str:
    cells = (described := hit.to_dict()) | described["source"]
    return csv_line(map(cells.get, _COLUMNS))
