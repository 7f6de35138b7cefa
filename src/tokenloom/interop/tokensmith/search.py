"""TokenSmith's `search`. It looks in the data, and not in a run's injections. No match crosses documents."""

from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from tokenloom.corpus.corpus import Corpus
from tokenloom.errors import check_choice
from tokenloom.search import finder
from tokenloom.search.index import build_index


class SearchHandler:
    def __init__(
        self, bin_file_path: str, index_save_path: str, vocab: int, verbose: bool = True, reuse: bool = True
    ) -> None:
        check_choice("vocab", vocab, (2**16, 2**32))
        self.bin_file_path, self.index_save_path, self.vocab = bin_file_path, index_save_path, vocab
        self._corpus, self._index = Corpus(bin_file_path), Path(index_save_path)
        if self._index.is_file():  # an index that tokengrams made, which is left alone
            self._index = Path(f"{index_save_path}.tokenloom")
        build_index(self._corpus, self._index)

    def count(self, query: list[int]) -> int:
        return finder.count(self._corpus, _checked(query), index=self._index)

    def contains(self, query: list[int]) -> bool:
        return self.count(query) > 0

    def positions(self, query: list[int]) -> list[int]:
        """In tokens from the start of the `.bin`, in order."""
        hits = finder.find(self._corpus, _checked(query), index=self._index)
        return list((self._corpus.shard(0).index.starts(hits.document) + hits.start).tolist())

    def count_next(self, query: list[int]) -> list[int]:
        """A count for each id. With a `vocab` of 2**32, the list ends at the data's highest id."""
        ids, counts = finder.next_tokens(self._corpus, _checked(query), index=self._index)
        dense = np.zeros(self._ids, np.int64)
        dense[ids] = counts
        return list(dense.tolist())

    def batch_count_next(self, queries: list[list[int]]) -> list[list[int]]:
        if not isinstance(queries, list):
            raise ValueError("queries must be a list of lists of integers.")
        return list(map(self.count_next, queries))

    def _no_language_model(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(
            "tokenloom has no n-gram language model, so it cannot sample or smooth. "
            "`count_next` gives the counts that one is made from, and the tokengrams package has one."
        )

    sample_smoothed = sample_unsmoothed = estimate_delta = _no_language_model
    get_smoothed_probs = batch_get_smoothed_probs = _no_language_model

    @cached_property
    def _ids(self) -> int:
        narrow = self._corpus.dtype.itemsize <= 2
        return 2**16 if narrow else max(2**16, int(self._corpus.shard(0).tokens.max(initial=0)) + 1)


def _checked(query: Any) -> list[int]:
    if not isinstance(query, list) or not query or not all(isinstance(id_, int | np.integer) for id_ in query):
        raise ValueError("query must be a list of integers that is not empty.")
    return query
