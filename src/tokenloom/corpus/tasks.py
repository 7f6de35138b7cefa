"""A shard as a task for another process, which reads its input and publishes it itself."""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tokenloom.corpus.feed import Reading
from tokenloom.corpus.manifest import Settings
from tokenloom.corpus.options import recipe_for
from tokenloom.corpus.receipts import Outlet, Receipt
from tokenloom.corpus.shards import ShardMaker
from tokenloom.recipes.documents import Recipe
from tokenloom.records.pieces import Piece
from tokenloom.storage import Stamp, room_for
from tokenloom.tokenizer.tokenizer import Tokenizer

RESUME = "run the same command, which resumes at the last whole shard"


@dataclass
class Workshop:
    """What all of a build's tasks share."""

    tokenizer: Tokenizer
    settings: Settings
    skip: bool
    outlet: Outlet
    work: Path | None  # None where the output is in a store, and each worker uses its own temporary folder

    @cached_property
    def recipe(self) -> Recipe:
        return recipe_for(self.tokenizer, self.settings)


class ShardTask(NamedTuple):
    name: str
    pieces: list[Piece]  # with their first lines
    stamps: dict[str, Stamp]


def make_shard(shop: Workshop, task: ShardTask) -> Receipt:
    """Every attempt has a folder of its own and gives the same bytes, so it may be repeated, even side by side."""
    shop.outlet.check_claim()
    reading = Reading(shop.settings, shop.recipe.fields, task.stamps)
    for piece in task.pieces:
        reading.surveyor.accept(piece)
    with room_for(shop.outlet.path, RESUME), tempfile.TemporaryDirectory(prefix="tokenloom-", dir=shop.work) as work:
        maker = ShardMaker(Path(work), shop.settings, reading, shop.recipe, shop.skip, 1, lambda _: None)
        return shop.outlet.publish(Path(work), maker.from_files(task.name, task.pieces), reading.proofs(task.pieces))
