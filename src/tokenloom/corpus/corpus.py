"""A read-only view of a corpus, ours or anyone's."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import tokenloom
from tokenloom.corpus import manifest
from tokenloom.corpus.dropped import Dropped, read_dropped
from tokenloom.corpus.folder import UNFINISHED
from tokenloom.corpus.manifest import Manifest
from tokenloom.corpus.megatron import Index, map_file
from tokenloom.corpus.sources import Source, SourceMap
from tokenloom.errors import InputError, TokenloomError, check_index
from tokenloom.kernels.loader import Kernel
from tokenloom.kernels.tables import Store
from tokenloom.layouts.gather import NO_MASK
from tokenloom.ragged import Array, offsets_of

if TYPE_CHECKING:
    from tokenloom.search.hits import Hits
    from tokenloom.tokenizer.tokenizer import Tokenizer

# Each mapped file holds a descriptor, and a process often has only 1,024 of them.
_OPEN_SHARDS = 128

_find_first = Kernel("spans.find_first")


class OpenShard:
    """One `.bin/.idx` pair and the files beside it, each mapped on first use."""

    def __init__(self, prefix: str, documents: int | None) -> None:
        self.prefix, path = prefix, Path(prefix + manifest.IDX)
        if not path.is_file():
            raise InputError(str(path), None, "the index is missing", "Copy the corpus again, or run its build again.")
        self.index, self.sources = Index.open(path), SourceMap(Path(prefix + manifest.SOURCES))
        if documents not in (None, len(self.index.lengths)):
            cause = f"it has {len(self.index.lengths):,} documents, and the manifest says {documents:,}"
            raise InputError(str(path), None, cause, "Run the build again to mend it.")

    @cached_property
    def tokens(self) -> Array:
        return self.index.open_tokens()

    @cached_property
    def mask(self) -> Array:
        path = Path(self.prefix + manifest.MASK)
        if not path.is_file() or len(mask := map_file(path, bool)) != len(self.tokens):
            raise InputError(
                str(path), None, "the loss mask is missing or cut short", "Run the build again to mend it."
            )
        return mask


class Corpus:
    """Memory-mapped documents. `path` is a corpus folder, or the prefix of a Megatron `.bin/.idx` pair.

    A foreign pair records no tokenizer, so pass one to read its text. Nothing is ever written.
    """

    def __init__(self, path: str | os.PathLike[str], tokenizer: Any = None) -> None:
        self.path, self._given_tokenizer = Path(os.path.abspath(Path(path).expanduser())), tokenizer
        self.manifest: Manifest | None = None
        pair = str(self.path.with_suffix("") if self.path.suffix in (manifest.BIN, manifest.IDX) else self.path)
        if (self.path / manifest.NAME).is_file():
            self.manifest = Manifest.read(self.path)
            filled = [shard for shard in self.manifest.shards if shard.documents]
            self.prefixes = [str(self.path / shard.name) for shard in filled]
            counts: list[Any] = [shard.documents for shard in filled]
        elif Path(pair + manifest.IDX).is_file():
            self.path, self.prefixes, counts = Path(pair), [pair], [None]
        else:
            raise TokenloomError(_why_not(self.path))
        prefixes = self.prefixes
        self.shard = lru_cache(_OPEN_SHARDS)(lambda number: OpenShard(prefixes[number], counts[number]))
        self.firsts = offsets_of(np.array(counts if self.manifest else [len(self.shard(0).index.lengths)]))
        self.has_masks = bool(self.manifest) and manifest.MASK in filled[0].files

    @classmethod
    def of(cls, corpus: "Corpus | str | os.PathLike[str]", tokenizer: Any = None) -> "Corpus":
        """`corpus` itself if it is open already and needs no tokenizer."""
        if isinstance(corpus, Corpus):
            return corpus if tokenizer is None or corpus.manifest else cls(corpus.path, tokenizer)
        return cls(corpus, tokenizer)

    def __reduce__(self) -> tuple[Any, ...]:
        return Corpus, (self.path, self._given_tokenizer)

    def __repr__(self) -> str:
        return f"Corpus({str(self.path)!r}, {len(self):,} documents, {self.token_count:,} tokens)"

    def __len__(self) -> int:
        return int(self.firsts[-1])

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.manifest.dtype) if self.manifest else self.shard(0).index.dtype

    @property
    def token_count(self) -> int:
        return self.manifest.counts.tokens if self.manifest else self.shard(0).index.bin_bytes // self.dtype.itemsize

    @cached_property
    def lengths(self) -> Array:
        """Each document's tokens, as int32."""
        parts = [self.shard(number).index.lengths for number in range(len(self.prefixes))]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    @cached_property
    def tokenizer(self) -> "Tokenizer":
        from tokenloom.tokenizer.tokenizer import Tokenizer

        if self._given_tokenizer is not None and not self.manifest:
            return Tokenizer.of(self._given_tokenizer)
        if not self.manifest:
            raise TokenloomError(f"{self.path} does not record its tokenizer. Name it with --tokenizer.")
        return Tokenizer(self.path / manifest.TOKENIZER_FOLDER, parse_special=self.manifest.settings.parse_special)

    @property
    def has_tokenizer(self) -> bool:
        return self.manifest is not None or self._given_tokenizer is not None

    @property
    def has_tokens(self) -> bool:
        """False for a foreign index whose .bin is not at hand."""
        return self.manifest is not None or Path(self.prefixes[0] + manifest.BIN).exists()

    def _locate(self, document: int) -> tuple[OpenShard, int]:
        if not hasattr(document, "__index__"):
            raise TypeError(f"A corpus takes one document's number, not a {type(document).__name__}.")
        document = document + len(self) if -len(self) <= document < 0 else document
        check_index("document", document, len(self))
        number = int(self.firsts.searchsorted(document, "right")) - 1
        return self.shard(number), int(document - self.firsts[number])

    def _span(self, document: int) -> tuple[OpenShard, slice]:
        shard, row = self._locate(document)
        start = int(shard.index.starts(np.array([row]))[0])
        return shard, slice(start, start + int(shard.index.lengths[row]))

    def __getitem__(self, document: int) -> Array:
        """A read-only view of a document's ids."""
        shard, span = self._span(document)
        return shard.tokens[span]

    def stores(self, documents: Array, number: int = 0) -> list[tuple[Store, str]]:
        """The shards that hold these documents, as the gather takes them. `number` is this corpus's in a blend."""
        wanted = [0] if len(self.prefixes) == 1 else set((self.firsts.searchsorted(documents, "right") - 1).tolist())
        stores = []
        for index in wanted:
            shard = self.shard(index)
            mask, table = shard.mask if self.has_masks else NO_MASK, shard.index
            store = Store(
                shard.tokens, mask, table.pointers, table.dtype.itemsize, table.lengths, number, self.firsts[index]
            )
            stores.append((store, shard.prefix + manifest.IDX))
        return stores

    def loss_mask(self, document: int) -> Array:
        """True on the tokens to learn, which in plain text is all of them."""
        shard, span = self._span(document)
        return shard.mask[span] if self.has_masks else np.ones(span.stop - span.start, bool)

    def first_learned(self, documents: Array) -> Array:
        """Where each of these examples has its first token with loss."""
        return self.first_other_than(documents, 0, "mask")

    def first_other_than(self, documents: Array, ignored: int, array: str = "tokens") -> Array:
        """Where each of these documents first holds another value, or else its length."""
        numbers, firsts = self.firsts.searchsorted(documents, "right") - 1, np.empty(len(documents), np.int64)
        for number in set(numbers.tolist()):
            shard, rows = self.shard(number), documents[numbers == number] - self.firsts[number]
            found = np.empty(len(rows), np.int64)
            _find_first(getattr(shard, array), shard.index.starts(rows), shard.index.lengths[rows], ignored, found)
            firsts[numbers == number] = found
        return firsts

    def text(self, document: int) -> str:
        """A document decoded, with its special tokens."""
        return self.tokenizer.decode(self[document])

    def source(self, document: int) -> Source:
        shard, row = self._locate(document)
        # One of our shards keeps its sources when it is opened as a plain pair.
        mapped = self.manifest or Path(shard.prefix + manifest.SOURCES).is_file()
        return shard.sources[row] if mapped else Source(shard.prefix + manifest.BIN)

    def find(self, query: str | Sequence[int] | Array, **options: Any) -> "Hits":
        """Every occurrence of a text or of ids. The options are those of `tokenloom.find`."""
        return tokenloom.find(self, query, **options)

    def dropped(self) -> Iterator[Dropped]:
        """Each record that made no document, with its place and the reason."""
        if not self.manifest:
            return read_dropped(self.path.parent, manifest.PairEdits.read(self.prefixes[0]).shards)
        return read_dropped(self.path, self.manifest.shards)


def _why_not(path: Path) -> str:
    if (path / UNFINISHED).is_dir():
        return f"{path} is an unfinished build. Run its `tokenloom build` command again to finish it."
    pairs = sorted(path.glob("*.idx")) if path.is_dir() else []
    hint = f" For the pair in it, give {pairs[0].with_suffix('')}." if pairs else ""
    remedy = "Give a folder made by `tokenloom build`, or the prefix of a .bin/.idx pair."
    return f"There is no corpus at {path}. {remedy}{hint}"
