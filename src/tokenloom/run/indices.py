"""The three arrays by which Megatron and GPT-NeoX order one dataset, built as they build them."""

from dataclasses import dataclass

import numpy as np

from tokenloom.errors import TokenloomError
from tokenloom.kernels.loader import Kernel
from tokenloom.layouts.spans import each_between, make_spans
from tokenloom.ragged import Array, count_within, offsets_of
from tokenloom.run.settings import RunSettings

_open_samples = Kernel("replay.open_samples")


def occurrences(wanted: Array, values: Array) -> tuple[Array, Array]:
    """Pairs of an index of `wanted` and each index of `values` that holds the same."""
    places = np.flatnonzero(np.isin(values, wanted))
    places = places[np.argsort(values[places], kind="stable")]
    indexes, nth = each_between(values[places].searchsorted(wanted), values[places].searchsorted(wanted, "right"))
    return indexes, places[nth]


@dataclass(frozen=True)
class Indices:
    documents: Array  # the stream's documents
    samples: Array  # (samples + 1, 2): each stream sample's first place in `documents`, and its offset there
    shuffle: Array  # a sample's id to its place in the stream

    def _served(self, places: Array) -> Array:
        """The last sample of `pack_until_overflow` ends past the documents, and GPT-NeoX serves id 0 instead."""
        if self.samples[-1, 0] < len(self.documents):
            return places
        return np.where(self.samples[places + 1, 0] >= len(self.documents), self.shuffle[0], places)

    def ids_with(self, documents: Array, starts: Array, stops: Array) -> tuple[Array, Array]:
        """Pairs of a stretch's index and an id, among which are all samples that hold any of each stretch."""
        hits, places = occurrences(documents, self.documents)
        edges = self.samples[:, 0].astype(np.int64) << 32 | self.samples[:, 1].astype(np.int64)
        lows = edges.searchsorted(places << 32 | starts[hits]) - 1
        highs = edges.searchsorted(places << 32 | stops[hits])
        pairs, stream = each_between(np.maximum(lows, 0), highs)
        found, ids = occurrences(stream, self._served(self.shuffle))
        # A sample may hold a document twice, and its spans then show both.
        return tuple(np.unique(np.stack([hits[pairs[found]], ids]), axis=1))

    def spans(self, ids: Array, lengths: Array, settings: RunSettings) -> Array:
        """What the trainer reads for these ids, cut to a row. Empty documents give empty spans."""
        places = self._served(self.shuffle[ids].astype(np.int64))
        (first, start), (last, end) = (
            self.samples[places].T.astype(np.int64),
            self.samples[places + 1].T.astype(np.int64),
        )
        if (last >= len(self.documents)).any():
            raise TokenloomError("GPT-NeoX cannot read sample 0 with these settings, and crashes. No run served it.")
        counts = last - first + 1
        rows, nth = np.repeat(np.arange(len(ids)), counts), count_within(counts)
        documents = self.documents[first[rows] + nth]
        starts, stops = np.where(nth == 0, start[rows], 0), lengths[documents].astype(np.int64)
        stops = np.where(nth == counts[rows] - 1, np.minimum(end[rows] + settings.extra_token, stops), stops)
        columns = make_spans(rows, documents, starts, stops - starts)[:, 1]
        room = np.maximum(settings.seq_len + settings.extra_token - columns, 0)
        return make_spans(rows, documents, starts, np.minimum(stops - starts, room))


def stream_samples(stream_lengths: Array, settings: RunSettings) -> Array:
    starts = offsets_of(stream_lengths)
    positions = np.arange((starts[-1] - settings.extra_token) // settings.seq_len + 1) * settings.seq_len
    places = starts.searchsorted(positions, "right" if settings.extra_token else "left") - 1
    places[:1] = 0
    return np.stack([places, positions - starts[places]], axis=1)


def _shuffled(random: np.random.RandomState, *parts: Array) -> Array:
    for part in parts:
        random.shuffle(part)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def packed(lengths: Array, part: range, wanted: int | None, settings: RunSettings) -> Indices:
    """Whole epochs shuffled as one. Megatron keeps apart a last epoch of which little is used."""
    random, extra, seq_len = np.random.RandomState(settings.seed), settings.extra_token, settings.seq_len
    tokens = int(lengths[part.start : part.stop].sum(dtype=np.int64))
    epochs = 1 if wanted is None else max(1, -(-(wanted * seq_len + extra) // tokens))
    early = ((epochs - 1) * tokens - extra) // seq_len
    apart = (
        settings.order == "megatron" and epochs > 1 and (wanted or 0) - early < int(0.8 * ((tokens - extra) // seq_len))
    )
    one = np.arange(part.start, part.stop, dtype=np.int32 if part.stop < 1 << 31 else np.int64)
    documents = _shuffled(random, *([np.tile(one, epochs - 1), one] if apart else [np.tile(one, epochs)]))
    samples = stream_samples(lengths[documents], settings)
    ids = np.arange(len(samples) - 1, dtype=np.uint32 if len(samples) < 1 << 32 else np.int64)
    return Indices(documents, samples, _shuffled(random, *(np.split(ids, [early]) if apart else [ids])))


def pack_until_overflow(lengths: Array, usable: Array, wanted: int, settings: RunSettings) -> Indices:
    """`usable` has an item for each document of the part. GPT-NeoX takes its positions for document ids."""
    random = np.random.RandomState(settings.seed)
    shuffle, order = _shuffled(random, np.arange(wanted)), np.arange(len(usable))
    documents, opens, fill, opened = [], [], 0, 0
    while opened < wanted:
        documents.append(_shuffled(random, order)[usable[order]])
        opens.append(np.empty(len(documents[-1]), bool))
        fill = _open_samples(lengths[documents[-1]], settings.seq_len + 1, fill, opens[-1])
        opened += int(opens[-1].sum())
    firsts = np.flatnonzero(np.concatenate(opens))[:wanted]
    places = np.append(firsts, firsts[-1] + 1)
    return Indices(np.concatenate(documents)[: places[-1]], np.stack([places, 0 * places], axis=1), shuffle)


def unpacked(lengths: Array, usable: Array, wanted: int, settings: RunSettings) -> Indices:
    places = np.arange(wanted + 1)
    shuffle = _shuffled(np.random.RandomState(settings.seed), np.arange(wanted))
    return Indices(np.resize(np.flatnonzero(usable), wanted + 1), np.stack([places, 0 * places], axis=1), shuffle)
