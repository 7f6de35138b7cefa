"""Which rows of a batch stand out from the rest of their run."""

from collections.abc import Iterator

import numpy as np

from tokenloom.ragged import Array
from tokenloom.run.batch import Batch
from tokenloom.run.run import Run

MEASURES = ("repetition", "rarity")
_PHRASE = 4
_BUCKETS = 1 << 20  # above any vocabulary; a foreign corpus's ids are not to be trusted as indexes
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_BLOCK_TOKENS = 1 << 18
_LEAST_STEPS, _MOST_STEPS = 16, 128  # in a sample
# Spreads smaller than these (a share, and bits) would make much of nothing.
_LEAST_SPREADS = (0.05, 0.25)


def blocks_of(run: Run, index: int) -> Iterator[Batch]:
    """A batch, a few rows at a time."""
    rows = max(1, _BLOCK_TOKENS // run.seq_len)
    return (run.batch(index, slice(first, first + rows)) for first in range(0, run.batch_size, rows))


def sample_of(run: Run) -> list[Batch]:
    """Some rows from steps all over the run."""
    rows = min(run.batch_size, max(1, _BLOCK_TOKENS // _LEAST_STEPS // run.seq_len))
    steps = min(run.steps, _MOST_STEPS, max(_LEAST_STEPS, _BLOCK_TOKENS // (rows * run.seq_len)))
    return [run.batch(index, slice(rows)) for index in np.linspace(0, run.steps - 1, steps, dtype=int)]


def repetition(ids: Array, real: Array) -> Array:
    """For each row, the share of its 4-token phrases that it holds earlier too. `real` is False on padding."""
    count = max(0, ids.shape[1] - _PHRASE + 1)
    hashes, whole = np.zeros((len(ids), count), np.uint64), real[:, _PHRASE - 1 :]
    for shift in range(_PHRASE):
        hashes = (hashes + ids[:, shift : shift + count].astype(np.uint64) + np.uint64(1)) * _MIXER
    hashes = np.sort(hashes * whole, axis=1)
    repeats = ((hashes[:, 1:] == hashes[:, :-1]) & (hashes[:, 1:] != 0)).sum(axis=1)
    return np.asarray(repeats / np.maximum(whole.sum(axis=1), 1))


class Outliers:
    """Judges rows against a sample of the run, so that a batch that is odd throughout still shows it."""

    def __init__(self, run: Run) -> None:
        self._run, sample = run, sample_of(run)
        seen = np.concatenate([batch.input_ids[batch.segment_ids > 0] for batch in sample])
        # One is taken off each count, or the sample's own rows would never seem to hold a rare token.
        counts = np.maximum(np.bincount(seen % _BUCKETS, minlength=_BUCKETS) - 1, 0.5)
        self._bits = np.log2(len(seen) / counts)
        scores = np.concatenate([self._measure(batch)[batch.segment_ids[:, 0] > 0] for batch in sample])
        self.usual = np.median(scores, axis=0)
        self._spreads = np.maximum(1.48 * np.median(np.abs(scores - self.usual), axis=0), _LEAST_SPREADS)

    def _measure(self, batch: Batch) -> Array:
        ids, real = batch.input_ids, batch.segment_ids > 0
        rarity = (self._bits[ids % _BUCKETS] * real).sum(axis=1) / np.maximum(real.sum(axis=1), 1)
        return np.stack([repetition(ids, real), rarity], axis=1)

    def judge(self, index: int) -> tuple[Array, Array]:
        """The `MEASURES` of each row of a batch, and how many deviations each lies above the usual."""
        scores = np.concatenate([self._measure(block) for block in blocks_of(self._run, index)])
        return scores, (scores - self.usual) / self._spreads
