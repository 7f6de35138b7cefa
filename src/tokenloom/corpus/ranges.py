"""Documents of a corpus in a store, fetched by ranges until a whole shard would be cheaper."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from tokenloom.copies import has_copy, has_room
from tokenloom.corpus import manifest
from tokenloom.errors import InputError
from tokenloom.kernels.tables import Store
from tokenloom.layouts.gather import NO_MASK
from tokenloom.ragged import Array, offsets_of
from tokenloom.remote.path import CONNECTIONS, Remote
from tokenloom.storage import stamp
from tokenloom.threads import ordered_map

if TYPE_CHECKING:
    from tokenloom.corpus.corpus import Corpus

# What a request costs beyond its bytes, as the bytes that could have come meanwhile.
REQUEST_BYTES = 256 << 10


class Ranges:
    """A shard is copied once its ranges have cost as much as all of it, if the cache has room.

    So looking at one step fetches little, and a training run pays at most twice what the better way would have.
    """

    def __init__(self, corpus: "Corpus", witness: Remote) -> None:
        """`witness` changes whenever the tokens do: the manifest, or a foreign pair's .bin, which may be absent."""
        self._corpus, self._witness = corpus, witness
        self._seen = stamp(witness) if witness.exists() else None
        self._spent: Counter[int] = Counter()

    def stores(self, documents: Array, member: int) -> tuple[list[tuple[Store, str]], list[int]]:
        """A store for each run of neighbouring documents, and the shards that are better mapped whole."""
        corpus, documents = self._corpus, np.unique(documents)
        numbers = corpus.firsts.searchsorted(documents, "right") - 1
        shards = np.unique(numbers).tolist()
        whole = [n for n, is_so in zip(shards, ordered_map(self._is_whole, shards, CONNECTIONS), strict=True) if is_so]
        far = ~np.isin(numbers, whole)
        documents, numbers = documents[far], numbers[far]
        if not len(documents):
            if whole and not corpus.manifest and not corpus.shard(0).is_mapped:  # its copy has no hash to match
                self._check_unchanged()
            return [], whole
        runs = np.split(documents, np.flatnonzero((np.diff(documents) != 1) | (np.diff(numbers) != 0)) + 1)
        try:
            return list(ordered_map(lambda run: self._fetch(run, member), runs, CONNECTIONS)), whole
        finally:
            self._check_unchanged()

    def _is_whole(self, number: int) -> bool:
        shard, spent = self._corpus.shard(number), self._spent[number]
        size, digest = shard.index.bin_bytes, shard.digests.get(manifest.BIN)
        if shard.is_mapped or has_copy(Remote(shard.prefix + manifest.BIN), digest):
            return True
        if not spent:
            shard.index.check_tokens()
        if spent <= size:
            return False
        self._spent[number] = 1  # so that a full cache is not surveyed at every step
        return has_room(2 * size)

    def _fetch(self, documents: Array, member: int) -> tuple[Store, str]:
        number = int(self._corpus.firsts.searchsorted(documents[0], "right")) - 1
        shard, rows = self._corpus.shard(number), documents - self._corpus.firsts[number]
        start, lengths = int(shard.index.starts(rows)[0]), shard.index.lengths[rows]
        offsets = offsets_of(lengths)

        def fetch(suffix: str, dtype: np.dtype[np.generic]) -> Array:
            data = Remote(shard.prefix + suffix).fetch(
                start * dtype.itemsize, (start + int(offsets[-1])) * dtype.itemsize
            )
            self._spent[number] += len(data) + REQUEST_BYTES
            return np.frombuffer(data, dtype)

        tokens = fetch(manifest.BIN, shard.index.dtype)
        mask = fetch(manifest.MASK, NO_MASK.dtype) if self._corpus.has_masks else NO_MASK
        return Store(tokens, mask, offsets, 1, lengths, member, documents[0]), shard.prefix + manifest.IDX

    def _check_unchanged(self) -> None:
        """A range has no hash. But a build removes the manifest before it replaces any shard."""
        try:
            now = stamp(self._witness)
            described = self._corpus.manifest
            if now == self._seen or (described and manifest.Manifest.read(self._corpus.path) == described):
                self._seen = now
                return
        except FileNotFoundError:
            pass
        cause = "the corpus has been replaced or removed since it was opened"
        raise InputError(str(self._corpus.path), None, cause, "Restore it, or open it again once its build is done.")
