"""Find where a loss jumps above its recent past by far more than its noise."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tokenloom.ragged import Array

_PAST = 15  # points whose median is the level that a loss is compared with
_NOISE_WINDOW = 64
_DEVIATIONS = 6
_LEAST_RISE = 0.02  # of the level, so that a curve without noise has no spike at every ripple
_GAP = 3  # high points this close are one spike
# For normal noise, the deviation is this many times the median distance between neighbours.
_PER_DISTANCE = 1.048


class Spike(NamedTuple):
    """Indexes into the losses."""

    first: int
    peak: int
    level: float  # the loss before it


def find_spikes(losses: Array) -> list[Spike]:
    """In order. A stretch of NaN or infinite losses is a spike too, with its peak at the first of them."""
    finite = np.isfinite(losses)
    high, levels = ~finite, np.full(len(losses), np.nan)
    if len(values := losses[finite]) > 1:
        past = np.median(sliding_window_view(np.pad(values, (_PAST, 0), "edge")[:-1], _PAST), axis=1)
        high[finite] = values - past > np.maximum(_DEVIATIONS * _noise(values), _LEAST_RISE * np.abs(past))
        levels = np.interp(np.arange(len(losses)), np.flatnonzero(finite), past)
    places, heights = np.flatnonzero(high), np.where(finite, losses, np.inf)
    stretches = np.split(places, np.flatnonzero(np.diff(places) > _GAP) + 1) if len(places) else []
    return [Spike(int(at[0]), int(at[heights[at].argmax()]), float(levels[at[0]])) for at in stretches]


def _noise(values: Array) -> Array:
    """The deviation around each point, from the distances between neighbours, which a trend hardly moves."""
    distances = np.abs(np.diff(values))
    width, stride = min(_NOISE_WINDOW, len(distances)), _NOISE_WINDOW // 4
    medians = np.median(sliding_window_view(distances, width)[::stride], axis=1)
    return np.asarray(
        _PER_DISTANCE * np.interp(range(len(values)), np.arange(len(medians)) * stride + width / 2, medians)
    )
