"""`find`, `count` and `next_tokens`. A shard is scanned in stretches, unless its index knows where to look."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tokenloom.corpus.corpus import Corpus
from tokenloom.errors import check_at_least
from tokenloom.kernels.loader import Kernel
from tokenloom.kernels.search.tables import BEFORE, DEPTH, DOCUMENT, HIT_ITEMS, SEGMENT, START, Phrase
from tokenloom.kernels.tables import Store
from tokenloom.ragged import Array
from tokenloom.run.run import Run
from tokenloom.search.hits import Hits, Part
from tokenloom.search.index import Place, index_of
from tokenloom.search.patterns import Pattern, Query, patterns_of, rows_from
from tokenloom.search.sources import Searchable, corpora_of, open_source, store_of
from tokenloom.threads import available_cores, ordered_map

STRETCH = 1 << 22
# A stretch with more hits than this only counts them, and is scanned again if they are asked for.
_KEPT_HITS = 256
# A place from the index costs about as much as scanning this many.
_PLACE_COST = 200

_scan_ids, _scan_text = Kernel("search.scan.scan_ids"), Kernel("search.scan.scan_text")
_check_ids, _check_text = Kernel("search.scan.check_ids"), Kernel("search.scan.check_text")
_find_ranks, _list_places = Kernel("search.lookup.find_ranks"), Kernel("search.lookup.list_places")
_tokens_after, _tally_next = Kernel("search.scan.tokens_after"), Kernel("search.lookup.tally_next")


class Stretch(NamedTuple):
    corpus: int
    shard: int
    first: int
    last: int
    indexed: bool = False  # then it is a whole shard


def stretches_of(corpus: Corpus, number: int, shard: int) -> list[Stretch]:
    size = corpus.shard(shard).index.bin_bytes // corpus.dtype.itemsize
    return [Stretch(number, shard, first, min(first + STRETCH, size)) for first in range(0, size, STRETCH)]


@dataclass
class _Search:
    corpora: list[Corpus]
    patterns: list[Pattern]
    index: Place
    injected: Store | None  # a run's patches, which count as the corpus after its last

    def _store(self, stretch: Stretch) -> Store:
        if self.injected and stretch.corpus == self.injected.corpus:
            return self.injected
        return store_of(self.corpora[stretch.corpus], stretch.shard, stretch.corpus)

    def _suffixes(self, stretch: Stretch) -> Array | None:
        return index_of(self.corpora[stretch.corpus], self.index).suffixes(stretch.shard)

    def _ranks(self, stretch: Stretch, pattern: Pattern) -> tuple[int, Array]:
        """The index's ranges for the ids, or for each token that can hold a text's anchor."""
        store = self._store(stretch)
        ids, size = (np.flatnonzero(pattern.live), 1) if isinstance(pattern, Phrase) else (pattern, len(pattern))
        ranges = np.empty((len(ids) // size * -(-len(store.tokens) // SEGMENT), 2), np.int64)
        return _find_ranks(store, self._suffixes(stretch), ids, size, ranges), ranges

    @property
    def _is_short(self) -> bool:
        """Whether the index's ranges are the hits, with room to tell the next token."""
        return not isinstance(self.patterns[0], Phrase) and len(self.patterns[0]) < DEPTH

    def stretches(self) -> Iterator[Stretch]:
        for number, corpus in enumerate(self.corpora):
            for shard in range(len(corpus.prefixes)):
                size = corpus.shard(shard).index.bin_bytes // corpus.dtype.itemsize
                whole = Stretch(number, shard, 0, size, indexed=True)
                if self._suffixes(whole) is not None and (
                    self._is_short
                    or sum(self._ranks(whole, pattern)[0] for pattern in self.patterns) * _PLACE_COST
                    < max(size, STRETCH)
                ):
                    yield whole
                else:
                    yield from stretches_of(corpus, number, shard)
        if self.injected:
            yield Stretch(self.injected.corpus, 0, 0, len(self.injected.tokens))

    def _matcher(self, stretch: Stretch, pattern: Pattern) -> "partial[int]":
        is_text = isinstance(pattern, Phrase)
        if not stretch.indexed:
            return partial(
                _scan_text if is_text else _scan_ids, self._store(stretch), pattern, stretch.first, stretch.last
            )
        total, ranges = self._ranks(stretch, pattern)
        _list_places(self._suffixes(stretch), ranges, places := np.empty(total, np.int64))
        places.sort()
        return partial(_check_text if is_text else _check_ids, self._store(stretch), pattern, places)

    def hits(self, stretch: Stretch, room: int = _KEPT_HITS) -> Array:
        return _in_order(
            [rows_from(self._matcher(stretch, pattern), width=HIT_ITEMS, room=room) for pattern in self.patterns]
        )

    def survey(self, stretch: Stretch) -> tuple[Stretch, int, Array | None]:
        """The count of hits, and the hits themselves if they are few."""
        if stretch.indexed and self._is_short:
            return stretch, self._ranks(stretch, self.patterns[0])[0], None
        tables = np.empty((len(self.patterns), _KEPT_HITS, HIT_ITEMS), np.int64)
        counts = [self._matcher(stretch, pattern)(table) for pattern, table in zip(self.patterns, tables, strict=True)]
        kept = [table[:count] for table, count in zip(tables, counts, strict=True)]
        return stretch, sum(counts), _in_order(kept).copy() if max(counts) <= _KEPT_HITS else None

    def tally(self, stretch: Stretch) -> Array:
        """Rows of a next token and a count."""
        store = self._store(stretch)
        if stretch.indexed and self._is_short:
            total, ranges = self._ranks(stretch, self.patterns[0])
            arguments = store, self._suffixes(stretch), ranges, len(self.patterns[0])
            return rows_from(_tally_next, *arguments, width=2, room=min(total, 1 << 18))
        hits = self.hits(stretch, STRETCH // 16)
        after = np.empty(len(hits), np.int64)
        return np.stack(np.unique(after[: _tokens_after(store, hits, after)], return_counts=True), axis=1)

    def each(self, work: Any, workers: int | None) -> Iterator[Any]:
        stretches = list(self.stretches())
        check_at_least("workers", workers := available_cores() if workers is None else workers, 1)
        return ordered_map(partial(work, self), stretches, min(workers, max(1, len(stretches))))


def _in_order(tables: list[Array]) -> Array:
    if len(tables) == 1:
        return tables[0]
    hits = np.concatenate(tables)
    return hits[np.lexsort(hits.T[[BEFORE, START, DOCUMENT]])]


def _search(source: Corpus | Run, query: Query, index: Place) -> _Search:
    injected = source.patches.store[0] if isinstance(source, Run) and source.patches else None
    return _Search(corpora_of(source), patterns_of(source, query), index, injected)


def find(
    source: Searchable, query: Query, *, context: int = 16, index: Place = None, workers: int | None = None
) -> Hits:
    """Every occurrence of a text, however it was tokenized, or of a run of ids, in a corpus or a run.

    Occurrences may overlap, and none crosses documents. `context` counts the tokens to show on each side.
    `index` is the folder of an index that is kept elsewhere than usual.
    """
    search = _search(opened := open_source(source), query, index)
    parts = [
        Part(count, partial(search.hits, stretch, count) if kept is None else kept)
        for stretch, count, kept in search.each(_Search.survey, workers)
        if count
    ]
    return Hits(opened, parts, context)


def count(source: Searchable, query: Query, *, index: Place = None, workers: int | None = None) -> int:
    """How many hits `find` has."""
    return len(find(source, query, index=index, workers=workers))


def next_tokens(
    source: Searchable, query: Query, *, index: Place = None, workers: int | None = None
) -> tuple[Array, Array]:
    """The ids that follow the hits within their documents, commonest first, and how often each does.

    A hit of a text that ends inside a token has no next token.
    """
    pairs = np.empty((0, 2), np.int64)
    for more in _search(open_source(source), query, index).each(_Search.tally, workers):
        ids, places = np.unique((pairs := np.concatenate([pairs, more]))[:, 0], return_inverse=True)
        pairs = np.stack([ids, np.bincount(places, pairs[:, 1], len(ids)).astype(np.int64)], axis=1)
    order = np.argsort(-pairs[:, 1], kind="stable")
    return pairs[order, 0], pairs[order, 1]
