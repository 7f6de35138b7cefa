"""What `info` reports."""

from collections import Counter
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from tokenloom.corpus.corpus import Corpus
from tokenloom.corpus.manifest import (
    EMPTY,
    REDACTED,
    REPLACED,
    Counts,
    Edit,
    Manifest,
    PairEdits,
    Shard,
    dropped_by_reason,
)
from tokenloom.corpus.megatron import CHUNK
from tokenloom.errors import InputError
from tokenloom.ragged import Array

_PERCENTILES = (1, 25, 50, 75, 90, 99)
_EXAMPLES = 10
_SAMPLED_ENDS = 256


def summarize(corpus: Corpus) -> dict[str, Any]:
    """Counts, lengths, tokenizer, sources and what was dropped, as plain data."""
    lengths = {"lengths": describe_lengths(*_tally(corpus))}
    if corpus.manifest:
        return summarize_build(corpus, corpus.manifest) | lengths
    counts: dict[str, Any] = {"documents": len(corpus), "tokens": corpus.token_count}
    counts |= {"shards": 1, "dtype": corpus.dtype.name}
    end, note = _foreign_end(corpus)
    edited = PairEdits.read(corpus.prefixes[0])
    counts |= _ledger(corpus, edited.shards, edited.edits, [note]) if edited.edits else {"notes": [note]}
    return {"path": str(corpus.path), **counts, "end_token": end, **lengths}


def _ledger(corpus: Corpus, shards: list[Shard], edits: list[Edit], notes: list[str]) -> dict[str, Any]:
    """What became of every record. A document that an edit removed counts as skipped."""
    counts = Counts.of(shards)
    skipped = (record._asdict() for record in corpus.dropped() if record.reason not in (EMPTY, REPLACED, REDACTED))
    history = [
        f"edit {number}, of {edit.original}: {edit.removed:,} document(s) removed, {edit.replaced:,} replaced and "
        f"{edit.redacted:,} redacted. `tokenloom info --dropped` lists them"
        for number, edit in enumerate(edits, 1)
    ]
    return {
        **msgspec.to_builtins(counts),
        "dropped": dict(dropped_by_reason(shards)),
        "first_skipped": list(islice(skipped, min(_EXAMPLES, counts.skipped))),
        "edits": msgspec.to_builtins(edits),
        "notes": history + notes + [note for shard in shards for note in shard.notes],
    }


def summarize_build(corpus: Corpus, manifest: Manifest) -> dict[str, Any]:
    """The part that the manifest holds."""
    sources: dict[str, Counter[str]] = {}
    for source in (source for shard in manifest.shards for source in shard.inputs):
        sources.setdefault(source.piece.label, Counter()).update(documents=source.documents, tokens=source.tokens)
    return {
        "path": str(corpus.path),
        **_ledger(corpus, manifest.shards, manifest.edits, manifest.notes),
        "learned": sum(shard.learned or 0 for shard in manifest.shards) if corpus.has_masks else None,
        "shards": len(corpus.prefixes),
        "dtype": manifest.dtype,
        "fingerprint": manifest.fingerprint,
        "tokenizer": {key: getattr(manifest.tokenizer, key) for key in ("name", "engine", "vocab_size")},
        "end_token": manifest.settings.end,
        "sources": [{"path": path, **counts} for path, counts in sources.items()],
    }


def _tally(corpus: Corpus) -> tuple[Array, Array]:
    """The distinct lengths in order, and how many documents have each."""
    tally: Counter[int] = Counter()
    for shard in map(corpus.shard, range(len(corpus.prefixes))):
        for start in range(0, len(shard.index.lengths), 4 * CHUNK):
            values, counts = np.unique(shard.index.lengths[start : start + 4 * CHUNK], return_counts=True)
            if values[0] < 0:
                raise InputError(
                    str(shard.index.path), None, "the index is damaged: a length is negative", "Copy or build it again."
                )
            tally.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))
    values, counts = np.array(sorted(tally.items()), np.int64).reshape(-1, 2).T
    return values, counts


def describe_lengths(values: Array, counts: Array) -> dict[str, Any]:
    """A percentile is the least length that so many documents do not pass. Buckets double in width."""
    if not len(values):
        return {"histogram": []}
    total, below = int(counts.sum()), np.cumsum(counts)
    buckets = np.bincount(powers := np.frexp(values)[1], counts)
    return {
        "min": int(values[0]),
        **{f"p{share}": int(values[below.searchsorted(total * share / 100)]) for share in _PERCENTILES},
        "max": int(values[-1]),
        "mean": float(values @ counts / total),
        "histogram": [
            {"from": (1 << power) // 2, "to": (1 << power) - 1, "documents": int(buckets[power])}
            for power in range(powers[0], len(buckets))
        ],
    }


def _foreign_end(corpus: Corpus) -> tuple[int | None, str]:
    """The format does not record an end token, so a sample of documents is looked at."""
    if not corpus.has_tokens:
        return None, "the .bin is absent, so only lengths are known"
    sample = np.unique(np.linspace(0, len(corpus) - 1, min(len(corpus), _SAMPLED_ENDS)).astype(int))
    ends = Counter(int(ids[-1]) for ids in map(corpus.__getitem__, sample) if len(ids))
    for end, count in ends.most_common(1):
        if count == ends.total() > 1 and (not corpus.has_tokenizer or end in corpus.tokenizer.reference.added):
            return end, f"all {count:,} documents sampled end with id {end}"
    return (
        None,
        "no end token: the documents sampled do not all end with one special id, so nothing separates them when joined",
    )
