"""The first documents that a build would make, with nothing written."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, Unpack

import numpy as np

from tokenloom.corpus.feed import Feed
from tokenloom.corpus.options import Options, recipe_for, settle
from tokenloom.corpus.shards import AUDIT_FIRST
from tokenloom.errors import TokenloomError
from tokenloom.tokenizer.offsets import decode_stretches

_ROWS_AT_ONCE = 32


def preview(
    inputs: Any, tokenizer: Any, count: int = 3, *, on_error: str = "stop", **options: Unpack[Options]
) -> list[dict[str, Any]]:
    """Each document's `source`, `ids`, `loss_mask`, and its text in `stretches` with and without loss."""
    tokenizer, settings = settle(tokenizer, options)
    recipe = recipe_for(tokenizer, settings)
    feed = Feed(inputs, settings, recipe.fields)

    def shown() -> Iterator[dict[str, Any]]:
        for block in feed.stream:
            records = block.parse()
            for first in range(0, max(len(records), 1), _ROWS_AT_ONCE):
                documents = recipe.make(
                    records.select(np.arange(len(records)) // _ROWS_AT_ONCE == first // _ROWS_AT_ONCE), AUDIT_FIRST, 1
                )
                if on_error == "stop":
                    feed.raise_first(documents.sources.problems, feed.pieces)
                for row, (file, line, item) in enumerate(documents.sources.places.tolist()):
                    ids = documents.ids[row]
                    mask = np.ones(len(ids), bool) if documents.mask is None else documents.mask[row]
                    source = {"path": feed.pieces[file].label, "line": line, "item": item or None}
                    yield {
                        "source": source,
                        "ids": ids.tolist(),
                        "loss_mask": mask.tolist(),
                        "stretches": decode_stretches(tokenizer, ids, mask),
                    }

    if documents := list(islice(shown(), count)):
        return documents
    raise TokenloomError(
        "There are no documents: every record is empty, has nothing to learn, or was skipped. Check the fields."
    )
