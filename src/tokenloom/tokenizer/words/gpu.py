"""Run the word engine's WordPiece tables on a GPU."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from tokenloom import gpu, utf8
from tokenloom.errors import TokenloomError
from tokenloom.gpu import ragged
from tokenloom.gpu.ragged import DeviceRagged
from tokenloom.kernels.gpu import arrays, memory, words
from tokenloom.ragged import Array, Ragged
from tokenloom.tokenizer.engine import Engine, probes_of
from tokenloom.tokenizer.reference import Reference
from tokenloom.tokenizer.slices import Slicer
from tokenloom.tokenizer.words.engine import WordEngine

OnHost = Callable[[Ragged], Ragged]


class GpuEngine:
    """One tokenizer's tables and working memory on the GPU that is current whenever it is called."""

    def __init__(self, reference: Reference, engine: Engine, notes: list[str], slicer: Slicer) -> None:
        name = reference.definition.name
        if reference.model_type != "WordPiece":
            raise TokenloomError(f'The GPU runs WordPiece, and {name} is {reference.model_type}. Pass device="cpu".')
        if not isinstance(engine, WordEngine):
            cause = notes[0] if notes else "another was asked for"
            raise TokenloomError(
                f'The GPU needs the word engine, which does not run {name} ({cause}). Pass device="cpu".'
            )
        reach = max((len(token.content.encode()) for token in reference.active_tokens.values()), default=0)
        self._tables = memory.upload(engine.model), memory.upload(engine.added), reach
        self._growth, self._dtype, self._slicer = engine.model.spelling.growth, reference.dtype, slicer
        self._work, self._working = self._new_work(1), threading.Lock()

    def probe(self, reference: Reference, on_host: OnHost) -> None:
        probes = utf8.from_strings(probes_of(reference))
        if self.encode(probes, on_host).to_list() != on_host(probes).to_list():
            raise TokenloomError('The GPU and the CPU disagree on the probe texts. Pass device="cpu", and report this.')

    def encode(self, texts: Any, on_host: OnHost) -> DeviceRagged:
        """`on_host` encodes the rare text that the kernel leaves in doubt."""
        if gpu.holds(texts):
            return self._settle(ragged.adopt_texts(texts), on_host, whole=True)
        firsts: list[Array] = []
        # Only one chunk of the text is on the GPU at a time.
        parts = [
            self._settle(ragged.upload(chunk), on_host) for chunk in gpu.chunks(self._slicer.blocks(texts, firsts))
        ]
        ids = ragged.concat(parts) if parts else ragged.upload([Ragged.from_lists([], self._dtype)])
        sliced = len(ids) + 1 > sum(map(len, firsts))
        return ragged.merge_rows(ids, np.concatenate(firsts)) if sliced else ids

    def _settle(self, texts: DeviceRagged, on_host: OnHost, whole: bool = False) -> DeviceRagged:
        """The rows of `texts` are the caller's own if `whole`, and otherwise slices of some."""
        ids, rows = self._encode(texts)
        if not len(rows):
            return ids
        doubtful = ragged.take(texts, rows).to_host()
        if invalid := utf8.invalid_rows(doubtful):
            which = f"{rows[invalid[0]]:,}" if whole else f"that starts {doubtful[invalid[0]][:60].tobytes()!r}"
            raise TokenloomError(f"Text {which} is not UTF-8. Decode it first.")
        return ragged.replace(ids, rows, on_host(doubtful))

    def _encode(self, given: DeviceRagged) -> tuple[DeviceRagged, Array]:
        """The ids, and the rows in doubt."""
        rows, tiles = len(given), -(-len(given.values) // words.TILE)
        texts = words.Texts(given.values, given.offsets, memory.empty(rows, np.int32), memory.empty(rows + 1, np.uint8))
        arrays.clear(rows + 1, texts.doubtful)
        firsts, parts, total = memory.empty(tiles + 1, np.int64), [], 0
        most = gpu.CHUNK_BYTES // words.TILE * 9 // 8  # a chunk ends a little past its size
        with self._working:
            if len(self._work.starts) < min(tiles, most):
                self._work = self._new_work(min(2 * tiles, most))
            for first in range(0, max(tiles, 1), most):
                count = min(most, tiles - first)
                counts = firsts[first : first + count + 1]
                words.encode_tile(count, *self._tables, texts, first * words.TILE, self._work, counts)
                before, total = total, ragged.running_sums(counts, total)
                parts.append(memory.empty(total - before, self._dtype))
                words.pack_ids(count * words.LANES, self._work, counts, parts[-1])
        offsets = memory.empty(rows + 1, np.int64)
        words.locate_texts(rows + 1, texts, firsts, offsets)
        doubts = texts.doubtful.copy_to_host()[:rows] if texts.doubtful[rows] else np.empty(0)
        return DeviceRagged(ragged.join(parts), offsets), np.flatnonzero(doubts)

    def _new_work(self, tiles: int) -> words.Work:
        """It is kept between calls, since allocating on a GPU is slow and freeing waits for all its work."""
        items = (tiles * words.TILE + words.OVERRUN) * self._growth + 1
        return words.Work(
            memory.empty(items, self._dtype), memory.empty(items, np.int32), memory.empty(tiles, np.int64)
        )
