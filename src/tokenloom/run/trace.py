"""From a stretch of a document to every row that held it.

An order names the rows that may hold it. What they do hold is then read from their spans, the same that make a batch.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tokenloom.kernels import tables
from tokenloom.layouts.spans import empty_spans
from tokenloom.ragged import Array
from tokenloom.run.epochs import Candidates
from tokenloom.run.run import Run

_NAMES = "hit", "sample", "step", "row", "column", "start", "length", "whole"
SIGHTING = np.dtype([(name, bool if name == "whole" else np.int64) for name in _NAMES])


def _candidates(run: Run, corpus: int, documents: Array, starts: Array, stops: Array) -> Iterable[Candidates]:
    if corpus == run.patches.corpus:
        return [(np.arange(len(documents)), run.patches.samples[documents], empty_spans(0))]
    return run.order.candidates(corpus, documents, starts, stops)


def sightings(run: Run, corpus: int, documents: Array, starts: Array, lengths: Array) -> Any:
    """A record for each row that held any of each stretch, in order of stretch and sample.

    `hit` is the stretch's index. The row has `length` of its tokens at `column`, from token `start` of the document.
    """
    documents, starts, lengths = (np.ascontiguousarray(array, np.int64) for array in (documents, starts, lengths))
    stops, parts = starts + lengths, [np.empty(0, SIGHTING)]
    for hits, samples, spans in _candidates(run, corpus, documents, starts, stops):
        spans = run.patches.lay_over(spans, samples)
        spans = spans[spans[:, tables.DOCUMENT] == documents[hits[spans[:, tables.ROW]]]]
        hit, sample, first = hits[spans[:, tables.ROW]], samples[spans[:, tables.ROW]], spans[:, tables.START]
        start = np.maximum(starts[hit], first)
        length = np.minimum(stops[hit], first + spans[:, tables.LENGTH]) - start
        step, row = np.divmod(sample, run.batch_size)
        columns = (
            hit,
            sample,
            step + 1,
            row,
            spans[:, tables.COLUMN] + start - first,
            start,
            length,
            length == lengths[hit],
        )
        parts.append(np.rec.fromarrays(columns, SIGHTING)[length > 0])
    found = np.concatenate(parts)
    return found[np.lexsort((found["column"], found["sample"], found["hit"]))].view(np.recarray)
