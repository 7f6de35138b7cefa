"""Which windows hold a stretch."""

from typing import Any

import numpy as np

from tokenloom.layouts.spans import each_between
from tokenloom.ragged import Array


def rows_with(self: Any, documents: Array, starts: Array, stops: Array, key: int = 0) -> tuple[Array, Array]:
    (before, _, size, step, _), firsts = self._shape, self.firsts[documents]
    lows, highs = np.maximum((starts - before - size) // step + 1, 0), (stops - before - 1) // step + 1
    return each_between(firsts + lows, np.minimum(firsts + highs, self.firsts[documents + 1]))


def attach() -> None:
    from tokenloom.layouts.windows import WindowLayout

    WindowLayout.rows_with = rows_with  # type: ignore[attr-defined]


attach()
