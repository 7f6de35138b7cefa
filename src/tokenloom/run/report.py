"""What `plan` reports: where every token of the corpora goes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from tokenloom.corpus.corpus import Corpus
from tokenloom.ragged import Array
from tokenloom.run.epochs import Epochs
from tokenloom.run.examples import Fitting
from tokenloom.run.replay import Dataset

if TYPE_CHECKING:
    from tokenloom.run.run import Run

_LISTED = 10


def describe(run: "Run", listed: int | None = _LISTED) -> dict[str, Any]:
    """`listed` bounds how many dropped or cut examples are named."""
    corpora, notes, settings = [], list(run.order.notes), run.settings
    members: Sequence[Epochs | Dataset] = run.order.members
    for corpus, member, taken in zip(run.corpora, members, run.order.taken(), strict=True):
        part = member.documents
        tokens = int(corpus.lengths[part.start : part.stop].sum(dtype=np.int64))
        entry: dict[str, Any] = {
            "path": str(corpus.path),
            "documents": len(part),
            "tokens": tokens,
            "tokens_in_other_parts": corpus.token_count - tokens,
            "samples": taken,
            "epochs": taken / member.rows if member.rows else None,
        }
        if member.fitting:
            entry["too_long"] = _too_long(corpus, member.fitting, part, listed)
            tokens -= entry["too_long"]["tokens_left_out"]
        if member.preshuffled:
            notes.append(
                f"every document of {corpus.path} has {settings.seq_len + 1:,} tokens, so each is served as one row"
            )
        elif not settings.replays and settings.layout != "windows" and member.rows:
            entry["fill"] = (tokens - (settings.layout == "concat")) / (member.rows * settings.seq_len)
        corpora.append(entry)
    if run.patches:
        notes.append(f"{len(run.patches):,} patch(es) overwrite {len(set(run.patches.samples.tolist())):,} sample(s)")
    totals = {"steps": run.steps, "samples": run.samples, "empty_rows": run.steps * run.batch_size - run.samples}
    return {**msgspec.to_builtins(settings), **totals, "corpora": corpora, "notes": notes}


def _too_long(corpus: Corpus, fitting: Fitting, part: range, listed: int | None) -> dict[str, Any]:
    def named(documents: Array) -> list[dict[str, Any]]:
        sources = ((int(number), corpus.source(part.start + int(number))) for number in documents[:listed])
        return [
            {
                "document": part.start + number,
                "tokens": int(fitting.full_lengths[number]),
                "path": source.path,
                "line": source.line,
                "item": source.item,
            }
            for number, source in sources
        ]

    return {
        "dropped": len(fitting.dropped),
        "cut": len(fitting.cut),
        "tokens_left_out": int(fitting.full_lengths.sum(dtype=np.int64) - fitting.lengths.sum(dtype=np.int64)),
        "length_for_99_percent": int(np.percentile(fitting.full_lengths, 99, method="inverted_cdf")),
        "length_for_all": int(fitting.full_lengths.max()),
        "dropped_examples": named(fitting.dropped),
        "cut_examples": named(fitting.cut),
    }
