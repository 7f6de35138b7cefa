"""An optional suffix array for each shard. It is derived from the tokens alone, and is always safe to delete."""

import os
import warnings
import weakref
from collections.abc import Callable
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from tokenloom import sealed
from tokenloom.corpus.corpus import Corpus
from tokenloom.corpus.megatron import map_file
from tokenloom.errors import InputError, TokenloomError, check_at_least
from tokenloom.inference.outputs import replacing
from tokenloom.kernels.loader import Kernel
from tokenloom.kernels.search.tables import DEPTH, SEGMENT, SEGMENT_BITS
from tokenloom.ragged import Array
from tokenloom.run.pins import pin_corpus, pin_file
from tokenloom.search.sources import store_of
from tokenloom.storage import Hasher
from tokenloom.threads import available_cores, ordered_map

Place = str | os.PathLike[str] | None

_FORMAT, _VERSION = "tokenloom-index", 1
_MOST_IDS = 1 << 24
# A segment's suffixes read this far into the next.
_REACH = 2 * DEPTH
_OPEN_SHARDS = 128

_sort_suffixes = Kernel("search.sorting.sort_suffixes")


class _Receipt(Struct, frozen=True):
    corpus: dict[str, str]  # its pins
    digest: str


class Index:
    """The folder of a corpus's suffix arrays: `index` inside ours, and `PREFIX.index` beside a foreign pair."""

    def __init__(self, corpus: Corpus, place: Place) -> None:
        usual = corpus.path / "index" if corpus.manifest else corpus.path.with_name(f"{corpus.path.name}.index")
        self.folder = usual if place is None else Path(place)
        self._names = [os.path.basename(prefix) for prefix in corpus.prefixes]
        self._pins = pin_corpus(corpus) if self.folder.is_dir() else None
        self.suffixes = lru_cache(_OPEN_SHARDS)(self._open)

    def path(self, shard: int, suffix: str = ".suffixes") -> Path:
        return self.folder / (self._names[shard] + suffix)

    def is_current(self, shard: int) -> bool:
        try:
            receipt = sealed.read(self.path(shard, ".receipt"), _Receipt, _FORMAT, _VERSION)
            return receipt.corpus == self._pins and receipt.digest == pin_file(self.path(shard))
        except (FileNotFoundError, InputError):
            return False

    def _open(self, shard: int) -> Array | None:
        if self._pins is None or not self.path(shard).exists():
            return None
        if self.is_current(shard):
            return map_file(self.path(shard), np.uint8)
        warnings.warn(
            f"{self.folder} is out of date or damaged, and is not used. Run `tokenloom index` again.", stacklevel=2
        )
        return None

    def vouch(self, shard: int, digest: str) -> None:
        assert self._pins is not None
        sealed.write(self.path(shard, ".receipt"), _Receipt(self._pins, digest), _FORMAT, _VERSION)


_opened: "weakref.WeakKeyDictionary[Corpus, dict[Place, Index]]" = weakref.WeakKeyDictionary()


def index_of(corpus: Corpus, place: Place) -> Index:
    """Checked once for each open corpus, since a count takes less time than a look at the folder."""
    known = _opened.get(corpus) or _opened.setdefault(corpus, {})
    return known.get(place) or known.setdefault(place, Index(corpus, place))


def _sort_segment(corpus: Corpus, task: tuple[int, int]) -> Array:
    shard, first = task
    store, index = store_of(corpus, shard, 0), corpus.shard(shard).index
    tokens = store.tokens[first : first + SEGMENT + _REACH]
    if tokens.min() < 0 or (ids := int(tokens.max()) + 1) > _MOST_IDS:
        raise TokenloomError(
            f"{corpus.prefixes[shard]} has ids outside 0 to {_MOST_IDS - 1:,}. Search it without an index."
        )
    low, high = index.pointers.searchsorted(np.array([first + 1, first + len(tokens) + 1]) * store.pointer_unit)
    lasts = np.zeros(len(tokens), bool)
    lasts[index.starts(np.arange(low, high)) - first - 1] = lasts[-1] = True
    lasts, count = np.packbits(lasts, bitorder="little"), min(SEGMENT, len(tokens))
    packed = np.empty(-(-count * SEGMENT_BITS // 32), np.uint32)
    scratch = (np.zeros(size, np.int64) for size in (ids, count, DEPTH + 2 * SEGMENT_BITS))
    _sort_suffixes(tokens, lasts, ids.bit_length(), *scratch, packed)
    return packed


def build_index(
    corpus: "Corpus | str | os.PathLike[str]",
    out: Place = None,
    *,
    workers: int | None = None,
    progress: Callable[[int, int | None], object] | None = None,
) -> dict[str, Any]:
    """Index each shard that has no current index, and report. Each worker needs about 400 MB."""
    corpus = Corpus.of(corpus)
    check_at_least("workers", workers := available_cores() if workers is None else workers, 1)
    Index(corpus, out).folder.mkdir(parents=True, exist_ok=True)
    index, shards, done = Index(corpus, out), range(len(corpus.prefixes)), 0
    sizes = {shard: corpus.shard(shard).index.bin_bytes for shard in shards if not index.is_current(shard)}
    firsts = {shard: range(0, size // corpus.dtype.itemsize, SEGMENT) for shard, size in sizes.items()}
    tasks = ((shard, first) for shard in firsts for first in firsts[shard])
    segments = ordered_map(lambda task: _sort_segment(corpus, task), tasks, workers)
    for shard, size in sizes.items():
        hasher = Hasher()
        with replacing(index.path(shard)) as file:
            for packed in islice(segments, len(firsts[shard])):
                file.write(packed.data)
                hasher.update(packed.data)
                done += size // len(firsts[shard])
                if progress:
                    progress(done, sum(sizes.values()))
        index.vouch(shard, hasher.hexdigest())
    _opened.clear()
    size = sum(index.path(shard).stat().st_size for shard in shards)
    return {
        "path": str(index.folder),
        "shards": len(shards),
        "built": len(sizes),
        "tokens": corpus.token_count,
        "bytes": size,
    }
