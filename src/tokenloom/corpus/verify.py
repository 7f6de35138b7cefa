"""Read a whole corpus and report what is damaged."""

from collections.abc import Iterator

import numpy as np

from tokenloom.corpus import manifest
from tokenloom.corpus.corpus import Corpus
from tokenloom.corpus.files import damaged_files, damaged_tokenizer, stray_shards
from tokenloom.corpus.megatron import CHUNK
from tokenloom.errors import InputError, StorageError
from tokenloom.storage import read_range
from tokenloom.threads import available_cores, ordered_map


def verify(corpus: Corpus) -> list[str]:
    """A line for each fault, naming its file. A foreign pair has hashes only if edited, and a vocabulary if given."""
    if described := corpus.manifest:
        vocab_size: int | None = described.tokenizer.vocab_size
        by_shard = ordered_map(lambda shard: damaged_files(corpus.path, shard), described.shards, available_cores())
        damaged = [path for paths in by_shard for path in paths] + damaged_tokenizer(corpus.path, described)
        strays, record = stray_shards(corpus.path, described.shards), "the manifest"
    else:
        vocab_size = corpus.tokenizer.vocab_size if corpus.has_tokenizer else None
        edited = manifest.PairEdits.read(corpus.prefixes[0]).shards
        damaged = [path for shard in edited for path in damaged_files(corpus.path.parent, shard)]
        strays, record = [], corpus.path.name + manifest.EDITS
    faults = [
        f"{path}: {f'its hash differs from {record}' if path.exists() else 'the file is missing'}" for path in damaged
    ]
    faults += [f"{path}: the manifest does not list it" for path in strays]

    def check(number: int) -> list[str]:
        try:
            return list(_shard_faults(corpus, number, vocab_size))
        except StorageError:
            raise  # which says nothing of the corpus
        except InputError as error:
            return [f"{error.path}: {error.cause}"]

    return faults + [
        fault for found in ordered_map(check, range(len(corpus.prefixes)), available_cores()) for fault in found
    ]


def _shard_faults(corpus: Corpus, number: int, vocab_size: int | None) -> Iterator[str]:
    index = corpus.shard(number).index
    for start in range(0, len(index.lengths), CHUNK):
        index.starts(np.arange(start, min(start + CHUNK, len(index.lengths))))
    table = index.table
    if len(table) and (table[0] != 0 or table[-1] > len(index.lengths) or (table[1:] < table[:-1]).any()):
        yield f"{index.path}: the document table is out of order"
    index.check_tokens()
    path, position = corpus.prefixes[number] + manifest.BIN, 0
    for chunk in read_range(path):
        ids = np.frombuffer(chunk, index.dtype)
        if ids.min() < 0 or (vocab_size and int(ids.max()) >= vocab_size):
            wide = ids.astype(np.int64)
            at = int(((wide < 0) | (wide >= (vocab_size or np.inf))).argmax())
            document = index.pointers.searchsorted((position + at) * index.dtype.itemsize, "right") - 1
            yield f"{path}: id {ids[at]} in document {corpus.firsts[number] + document:,} is outside the vocabulary"
            return
        position += len(ids)
