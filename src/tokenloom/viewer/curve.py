"""The loss curve, with its spikes."""

from typing import Any

import numpy as np

from tokenloom.errors import TokenloomError
from tokenloom.viewer.losses import Losses
from tokenloom.viewer.spikes import find_spikes
from tokenloom.viewer.subject import Subject


def _losses(subject: Subject) -> Losses:
    if not subject.losses:
        raise TokenloomError("No losses were given. Start `tokenloom view` again with --loss FILE.")
    return subject.losses


def describe_curve(subject: Subject) -> dict[str, Any]:
    losses, steps = _losses(subject), subject.run.steps
    beyond = (
        f"The log goes on to step {losses.steps[-1]:,}, and the run ends at {steps:,}. Check that it is this run's."
    )
    spikes = [
        {"first": spike.first, "peak": spike.peak, "level": spike.level if np.isfinite(spike.level) else None}
        for spike in find_spikes(losses.values)
    ]
    return {"name": losses.name, "spikes": spikes, "notes": losses.notes + [beyond] * int(losses.steps[-1] > steps)}


def pack_points(subject: Subject) -> bytes:
    """The steps and then the losses, as float64: JSON has no NaN, and is slow for a million points."""
    losses = _losses(subject)
    return np.concatenate([losses.steps, losses.values], dtype="<f8").tobytes()
