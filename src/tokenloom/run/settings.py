"""A run's settings, and the rules that tie them together."""

import math
import re
from itertools import accumulate

from msgspec import Struct

from tokenloom.errors import TokenloomError, check_at_least, check_choice

LAYOUTS = ("concat", "pack", "pad", "windows")
ORDERS = ("shuffle", "sequential", "megatron", "neox")
PARTS = ("train", "validation", "test")
TOO_LONG = ("drop", "cut-start", "cut-end")
PACKINGS = ("packed", "pack_until_overflow", "unpacked")

# An option that is not at its default needs this setting to have one of these values.
_NEEDS = {
    "overlap": (0, "layout", ("windows",)),
    "too_long": ("drop", "layout", ("pack", "pad")),
    "packing": ("packed", "order", ("neox",)),
    "allow_chopped": (True, "order", ("neox",)),
    "round_size": (None, "order", ("neox",)),
    "extra_token": (True, "order", ("megatron",)),
}


class RunSettings(Struct, frozen=True, kw_only=True):
    layout: str
    seq_len: int
    batch_size: int
    steps: int | None
    seed: int
    order: str
    split: str | None
    part: str
    weights: list[float] | None
    isolate: bool
    overlap: int
    too_long: str
    pad_id: int
    packing: str
    allow_chopped: bool
    round_size: int | None
    extra_token: bool

    @property
    def replays(self) -> bool:
        return self.order in ("megatron", "neox")

    @property
    def samples(self) -> int | None:
        return None if self.steps is None else self.steps * self.batch_size

    def check(self, corpora: int) -> None:
        for name, choices in (
            ("layout", LAYOUTS),
            ("order", ORDERS),
            ("part", PARTS),
            ("too_long", TOO_LONG),
            ("packing", PACKINGS),
        ):
            check_choice(name, getattr(self, name), choices)
        for name, least in (
            ("seq_len", 1),
            ("batch_size", 1),
            ("steps", 1),
            ("round_size", 1),
            ("seed", 0),
            ("pad_id", 0),
        ):
            if getattr(self, name) is not None or name not in ("steps", "round_size"):
                check_at_least(name, getattr(self, name), least)
        for name, (default, other, values) in _NEEDS.items():
            if getattr(self, name) != default and getattr(self, other) not in values:
                raise TokenloomError(f"{name} applies only where the {other} is {' or '.join(values)}. Leave it out.")
        if self.seq_len > 1 << 26 or self.pad_id >= 1 << 31:
            raise TokenloomError("seq_len may be up to 2^26, and pad_id must be below 2^31.")
        if self.replays and (self.layout != "concat" or self.seed >= 1 << 32):
            raise TokenloomError(
                f"The {self.order} order needs the concat layout and a seed below 2^32, as its trainer does."
            )
        if self.split is None and self.part != "train" and not self.replays:
            raise TokenloomError(f'There is no {self.part} part without a split. Give one, such as "98,1,1".')
        if self.weights is not None and (
            len(self.weights) != corpora or not all(0 < w < math.inf for w in self.weights)
        ):
            raise TokenloomError(
                f"The weights are {self.weights}. Give one positive number for each of the {corpora} corpora."
            )

    def documents(self, count: int) -> range:
        """The documents of this run's part: a stretch of the corpus, cut before any shuffle."""
        if self.split is None:
            return range(count)
        if not re.fullmatch(r" *(\d+\.?\d*|\.\d+) *([,/] *(\d+\.?\d*|\.\d+) *){0,2}", self.split) or not re.search(
            "[1-9]", self.split
        ):
            raise TokenloomError(f'The split is {self.split!r}. Give up to three shares, such as "98,1,1".')
        shares = [*map(float, re.split("[,/]", self.split)), 0.0, 0.0][:3]
        fractions = [share / sum(shares) for share in shares]
        if self.order == "neox":
            # GPT-NeoX rounds each part alone, and the first absorbs the error.
            ends = list(accumulate(round(fraction * count) for fraction in fractions))
            ends = [end - ends[-1] + count for end in ends]
        else:
            ends = [round(fraction * count) for fraction in accumulate(fractions)]
        return range(*[0, *ends][PARTS.index(self.part) :][:2])
