"""Make shards: this thread reads and writes, while workers parse and tokenize."""

import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from tokenloom.corpus.feed import Reading
from tokenloom.corpus.manifest import Settings, Shard
from tokenloom.corpus.plan import shard_name
from tokenloom.corpus.writer import ShardWriter
from tokenloom.errors import InputError
from tokenloom.recipes.documents import Documents, Recipe
from tokenloom.records.pieces import Piece
from tokenloom.records.reader import join_small
from tokenloom.records.records import Block
from tokenloom.threads import ordered_map

# The audit takes this much of a shard's first block, then a little of every few.
AUDIT_FIRST, AUDIT_LATER, AUDIT_EVERY = 16 << 10, 4 << 10, 32
# Blocks are encoded side by side, each on one thread, unless one record makes a block this large.
GIANT_BYTES = 8 << 20


@dataclass
class ShardMaker:
    work: Path
    settings: Settings
    feed: Reading
    recipe: Recipe
    skip: bool
    workers: int
    advance: Callable[[int], object]

    def from_files(self, name: str, pieces: list[Piece]) -> Shard:
        notes: list[str] = []
        pieces = list(map(self.feed.surveyor.numbered, pieces))
        stream = self._documents(self.feed.read(pieces, notes), pieces)
        with self._unchanged(pieces), self._writer(name, pieces) as writer, contextlib.closing(stream):
            # Text is hashed as it is read, but Arrow reads tables itself.
            with ThreadPoolExecutor(1) as background:
                background.map(
                    self.feed.surveyor.digest, [piece for piece in pieces if piece.format in ("parquet", "arrow")]
                )
                for documents, _ in stream:
                    writer.append(documents)
            return writer.finish(pieces, list(map(self.feed.surveyor.digest, pieces)), notes)

    @contextlib.contextmanager
    def _unchanged(self, pieces: list[Piece]) -> Iterator[None]:
        try:
            yield
        except InputError:
            self.feed.check_unchanged(pieces)  # the likelier cause of a broken record
            raise
        self.feed.check_unchanged(pieces)

    def from_stream(self, blocks: Iterable[Block], pieces: list[Piece]) -> Iterator[Shard]:
        """Input of unknown size: a shard ends with the block that fills it."""
        with contextlib.closing(self._documents(blocks, pieces)) as stream:
            for number, first in zip(count(), stream):
                with self._writer(shard_name(number), pieces) as writer:
                    filled = 0
                    for documents, size in chain([first], stream):
                        writer.append(documents)
                        if (filled := filled + size) >= self.settings.shard_size:
                            break
                    shard = writer.finish(pieces, [None] * len(pieces), [])
                yield shard

    def _writer(self, name: str, pieces: list[Piece]) -> ShardWriter:
        return ShardWriter(
            self.work, name, [piece.label for piece in pieces], self.settings.keep, self.recipe.tokenizer.dtype
        )

    def _documents(self, blocks: Iterable[Block], pieces: list[Piece]) -> Generator[tuple[Documents, int], None, None]:
        def make(numbered: tuple[int, Block]) -> tuple[Documents, Block]:
            number, block = numbered
            budget = AUDIT_FIRST if number == 0 else AUDIT_LATER * (number % AUDIT_EVERY == 0)
            documents = self.recipe.make(block.parse(), budget, self.workers if block.size > GIANT_BYTES else 1)
            self.feed.raise_first([] if self.skip else documents.sources.problems, pieces)
            return documents, block

        for documents, block in ordered_map(make, enumerate(join_small(blocks)), self.workers):
            yield documents, block.size
            self.advance(block.progress or block.size * self.feed.in_memory)
