"""The gigatoken library, behind guards."""

import ctypes
import json
import sys
import threading
import unicodedata

import numpy as np
import psutil
import tokenizers

from tokenloom.cache import cached, source_digest
from tokenloom.kernels.loader import Kernel
from tokenloom.kernels.tables import DOUBT
from tokenloom.ragged import Array, Ragged
from tokenloom.threads import available_cores
from tokenloom.tokenizer import characters
from tokenloom.tokenizer.added import added_table, matchable_tokens
from tokenloom.tokenizer.engine import Unsuitable
from tokenloom.tokenizer.reference import Reference

# The library's word cache only grows. It is dropped once the process has grown by this much for each core.
CACHE_BYTES = 64 << 20

_screen = Kernel("words.added.screen")


class GigaEngine:
    name = "gigatoken"

    def __init__(self, reference: Reference) -> None:
        if reference.model_type != "BPE":
            raise Unsuitable(f"it does not run {reference.model_type}")
        self._dtype = reference.dtype
        self._pipeline = _pipeline_for(reference)
        self._reloading = threading.Lock()
        self._reload()
        self._risky = _risky_characters(bool(reference.normalizers))
        self._added = added_table({text: id_ for text, id_ in matchable_tokens(reference).items() if id_ == DOUBT})

    def _reload(self) -> None:
        import gigatoken

        try:
            self._library = gigatoken.Tokenizer.from_json(self._pipeline)
        except (ValueError, RuntimeError) as error:
            raise Unsuitable(str(error).splitlines()[0]) from None
        # Left alone, glibc keeps the pages of every old cache, and the process doubles.
        if release_free_pages := getattr(ctypes.CDLL(None), "malloc_trim", None):
            release_free_pages(0)
        self._least = sys.maxsize

    def encode(self, texts: Ragged) -> tuple[Ragged, Array]:
        import awkward as ak

        doubtful = np.empty(len(texts), bool)
        _screen(self._added, self._risky, texts.values, texts.offsets, doubtful)
        chars = ak.contents.NumpyArray(texts.values, parameters={"__array__": "char"})
        strings = ak.contents.ListOffsetArray(
            ak.index.Index64(texts.offsets), chars, parameters={"__array__": "string"}
        )
        # A block this small runs on the calling thread. In a forked child the library never uses its pool.
        rows = self._library.encode_batch(ak.Array(strings)).layout
        ids = Ragged(rows.content.data.astype(self._dtype), rows.offsets.data.astype(np.int64))
        # The least since the last reload, because the old cache is freed only when its last caller returns.
        self._least = min(self._least, resident := psutil.Process().memory_info().rss)
        if resident > self._least + CACHE_BYTES * available_cores() and self._reloading.acquire(blocking=False):
            try:
                self._reload()
            finally:
                self._reloading.release()
        return ids, doubtful


def _pipeline_for(reference: Reference) -> str:
    """The tokenizer.json that makes the library, which matches every added token, act as the reference."""
    pipeline = json.loads(reference.library.to_str())
    active = reference.active_tokens
    pipeline["added_tokens"] = [token for token in pipeline["added_tokens"] if token["id"] in active]
    return json.dumps(pipeline | {"model": reference.model(), "post_processor": None})


def _risky_characters(normalizes: bool) -> Array:
    """The code points that the library, with its newer Unicode, may class or normalize unlike the reference."""

    def derive() -> bytes:
        risky = characters.matching(r"\p{Cn}")
        return (risky | _newly_normalized() if normalizes else risky).tobytes()

    key = normalizes, tokenizers.__version__, unicodedata.unidata_version, source_digest("tokenizer")
    return np.frombuffer(cached("tables", key, derive), bool)


def _newly_normalized() -> Array:
    """Those that Python does not know, or decomposes or reorders unlike the reference."""
    risky = np.ones(characters.CODE_POINTS, bool)
    decompose = tokenizers.normalizers.NFKD().normalize_str
    partners = []
    for char in map(chr, range(characters.CODE_POINTS)):
        if unicodedata.category(char) not in ("Cn", "Cs"):
            between_marks = f"a\u0345{char}\u0334"
            changes = unicodedata.combining(char) or unicodedata.decomposition(char)
            risky[ord(char)] = bool(changes) and decompose(between_marks) != unicodedata.normalize(
                "NFKD", between_marks
            )
            if risky[ord(char)]:
                partners.append(ord(unicodedata.normalize("NFD", char)[-1]))
    risky[partners] = True  # the second halves of new compositions
    return risky
