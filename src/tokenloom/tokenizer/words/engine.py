"""Run a model's kernel on any number of threads, each with a word cache of its own."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tokenizers

from tokenloom import utf8
from tokenloom.cache import cached, source_digest
from tokenloom.kernels import tables
from tokenloom.kernels.loader import Kernel
from tokenloom.ragged import Array, Ragged
from tokenloom.tokenizer.added import added_table, check_raw_matching, matchable_tokens
from tokenloom.tokenizer.engine import Unsuitable
from tokenloom.tokenizer.reference import Reference
from tokenloom.tokenizer.words import bpe, unigram, wordpiece
from tokenloom.tokenizer.words.stored import dump_tables, load_tables

SPILL_ITEMS = 3 << 20  # 24 MB
# A call this small is packed and encoded in one step, holding the GIL.
FEW_TEXTS, FEW_BYTES = 1 << 10, 1 << 17
_SLACK = 1 << 14

_MODELS = {"BPE": bpe, "WordPiece": wordpiece, "Unigram": unigram}
_KERNELS = {
    (model, holds_gil): Kernel(f"words.{model.lower()}.encode", holds_gil=holds_gil)
    for model in _MODELS
    for holds_gil in (False, True)
}


def _scratch(size: int) -> tables.Scratch:
    return tables.Scratch(
        np.empty(size, np.int32), np.empty(2 * size, np.int32), np.empty(2 * size, np.int64), np.empty(size)
    )


def _word_cache() -> tables.WordCache:
    size = 8 << tables.BUCKET_BITS
    entries = np.zeros(size + 8, np.int64)
    on_cache_lines = entries[-entries.ctypes.data % 64 // 8 :][:size]
    edges, keys = np.empty(tables.STRETCH + 80, np.int64), np.empty(8 * tables.AHEAD, np.int64)
    return tables.WordCache(on_cache_lines, np.zeros(SPILL_ITEMS, np.int64), edges, keys)


class _Worker:
    """What one thread needs. Pages that it never touches cost nothing."""

    def __init__(self, kernel: Kernel, model: Any, added: tables.Added, dtype: np.dtype[Any]) -> None:
        self.cache, self.scratch = _word_cache(), _scratch(FEW_BYTES)
        self.ids, self.id_offsets = np.empty(2 * utf8.BLOCK_BYTES, dtype), np.empty(FEW_TEXTS + 1, np.int64)
        request = np.zeros(2, np.int64)
        self.request = request.data
        text, offsets = np.empty(FEW_BYTES, np.uint8), np.zeros(FEW_TEXTS + 1, np.int64)
        self.encode_few: Callable[[], int] = kernel.bind(
            model, added, self.cache, self.scratch, request, text, offsets, self.ids, self.id_offsets, np.empty(0, bool)
        )


class WordEngine:
    name = "words"

    def __init__(self, reference: Reference) -> None:
        if reference.model_type not in _MODELS:
            raise Unsuitable(f"it does not run {reference.model_type}")
        family = _MODELS[reference.model_type]
        family.check(reference)
        check_raw_matching(reference)
        key = reference.definition.digest, reference.parse_special, tokenizers.__version__
        stored = cached(
            "tables",
            (key, source_digest("tokenizer"), source_digest("kernels")),
            lambda: dump_tables(family.derive(reference)),
        )
        self._model, self._added = load_tables(stored), added_table(matchable_tokens(reference))
        self._type, self._dtype = reference.model_type, reference.dtype
        self._idle: list[_Worker] = []

    def _hire(self) -> _Worker:
        try:
            return self._idle.pop()
        except IndexError:
            return _Worker(_KERNELS[self._type, True], self._model, self._added, self._dtype)

    def encode(self, texts: Ragged) -> tuple[Ragged, Array]:
        worker = self._hire()
        id_offsets, doubtful = np.empty(len(texts) + 1, np.int64), np.zeros(len(texts), bool)
        request = np.array([len(texts), 0])
        scratch, room = worker.scratch, len(texts.values) + len(texts) + _SLACK
        ids = worker.ids if room <= len(worker.ids) else np.empty(room, self._dtype)
        while True:
            count = _KERNELS[self._type, False](
                self._model,
                self._added,
                worker.cache,
                scratch,
                request,
                texts.values,
                texts.offsets,
                ids,
                id_offsets,
                doubtful,
            )
            if count != tables.NO_ROOM:
                break
            # A giant word, or a normalizer that lengthens text. Both are rare, so the call simply starts again.
            scratch, ids = _scratch(len(ids)), np.empty(4 * len(ids), self._dtype)
        result = Ragged(ids[:count].copy(), id_offsets)
        self._idle.append(worker)
        return result, doubtful

    def encode_few(self, texts: Any) -> Ragged | None:
        """The ids of a short list of plain strings, or None where the general path is needed."""
        if type(texts) is not list or (count := len(texts)) > FEW_TEXTS:
            return None
        worker = self._hire()
        request = worker.request
        request[0], request[1] = count, id(texts)
        total = worker.encode_few()
        ids = Ragged(worker.ids[:total].copy(), worker.id_offsets[: count + 1].copy()) if total >= 0 else None
        self._idle.append(worker)
        return ids
