"""A step: its rows as tokens, and a map of the whole batch. All of it comes from `Run.batch`."""

from typing import Any

import numpy as np

from tokenloom.errors import TokenloomError, check_choice, check_index
from tokenloom.kernels.tables import NO_LOSS
from tokenloom.ragged import Array
from tokenloom.run.batch import Batch
from tokenloom.viewer.outliers import MEASURES, blocks_of
from tokenloom.viewer.subject import Subject
from tokenloom.viewer.token_texts import describe_tokens

ORDERS = ("batch", "unusual", *MEASURES)
_PAGE_TOKENS, _PAGE_ROWS = 2048, 16
_MAP_COLUMNS = 192
_TINTS = 6
_FAR = 3.5  # deviations above the usual, from which a row is said to stand out


def _ranked(subject: Subject, step: int, order: str) -> Array:
    """The batch's row numbers, in the order of showing."""
    check_index("step", step, subject.run.steps, first=1)
    check_choice("order", order, ORDERS)
    if order == "batch":
        return np.arange(subject.run.batch_size)
    if not subject.has_tokens:
        raise TokenloomError("Rows are ranked by their tokens, and the .bin is absent. Put it beside the .idx.")
    deviations = subject.judge(step - 1)[1]
    keys = deviations.max(axis=1) if order == "unusual" else deviations[:, MEASURES.index(order)]
    return np.argsort(-keys, kind="stable")


def _tints(batch: Batch) -> Array:
    """A colour for each place. A row starts with its corpus's, and takes the next at each document."""
    corpora, spans = np.zeros((len(batch), 1), np.int64), batch.spans
    np.maximum.at(corpora[:, 0], spans.row, spans.corpus * (spans.document >= 0))
    return np.asarray((corpora + batch.segment_ids - 1) % _TINTS)


def _learned(batch: Batch) -> Array:
    """Whether each token is the target of the place before it. It has a column more, for the last target."""
    return np.pad(batch.targets != NO_LOSS, ((0, 0), (1, 0)))


def describe_map(subject: Subject, step: int, order: str) -> dict[str, Any]:
    """A string for each row. A cell is "." for padding, or a letter for its tint, in capitals if it is learned."""
    run, ranked, lines = subject.run, _ranked(subject, step, order), list[str]()
    count = min(_MAP_COLUMNS, run.seq_len)
    columns = (2 * np.arange(count) + 1) * run.seq_len // (2 * count)
    for block in blocks_of(run, step - 1):
        real = block.segment_ids[:, columns] > 0
        learned = _learned(block)[:, columns] if subject.has_tokens else True
        cells = _tints(block)[:, columns] + np.where(learned, ord("A"), ord("a"))
        lines += [row.tobytes().decode() for row in np.where(real, cells, ord(".")).astype(np.uint8)]
    return {"rows": ranked.tolist(), "cells": [lines[row] for row in ranked]}


def describe_page(subject: Subject, step: int, order: str, first: int) -> dict[str, Any]:
    """As many rows as a screen or two can hold, from the `first` in this order."""
    ranked = _ranked(subject, step, order)
    check_index("row", first, len(ranked))
    page = ranked[first : first + min(_PAGE_ROWS, max(1, _PAGE_TOKENS // subject.run.seq_len))].tolist()
    rows = [_describe_row(subject, step, row) for row in page]
    _add_sources(subject, [piece for row in rows for piece in row["pieces"]])
    if order != "batch":
        scores, deviations = subject.judge(step - 1)
        for row in rows:
            measures = zip(MEASURES, scores[row["row"]], subject.outliers.usual, deviations[row["row"]], strict=True)
            row["measures"] = {
                name: {"value": value, "usual": usual, "stands_out": bool(deviation > _FAR)}
                for name, value, usual, deviation in measures
            }
    return {"rows": rows}


def _describe_row(subject: Subject, step: int, row: int) -> dict[str, Any]:
    run = subject.run
    batch, before, after = run.batch(step - 1, slice(row, row + 1)), len(run.form.prefix), len(run.form.suffix)
    tints, padding, pieces = _tints(batch)[0], int((batch.segment_ids == 0).sum()), []
    described: dict[str, Any] = {"row": row, "sample": (step - 1) * run.batch_size + row, "padding": padding}
    if subject.has_tokens:
        ids, learned = np.append(batch.input_ids[0], batch.targets[0, -1]), _learned(batch)[0]
        ids = ids[: run.seq_len + learned[-1]]
        described |= {"targets": batch.targets[0].tolist(), "positions": batch.position_ids[0].tolist()}
    for _, column, number, document, start, length, *_ in batch.spans.tolist():
        # Split text goes on in another row, and its next token is this row's last target.
        goes_on = column + length == run.seq_len and column == batch.spans[-1].column
        shown = slice(column - before, column + length + after + goes_on)
        tint = tints[column] if column < run.seq_len else (tints[-1] + 1) % _TINTS
        piece = {"corpus": number, "document": document, "start": start, "length": length, "column": column}
        piece |= {"first_column": shown.start, "tint": int(tint)}
        if subject.has_tokens:
            piece["tokens"] = describe_tokens(subject.reading, ids[shown], learned[: len(ids)][shown])
        if not subject.has_tokens or len(ids[shown]):
            pieces.append(piece)
    return described | {"pieces": pieces}


def _add_sources(subject: Subject, pieces: list[dict[str, Any]]) -> None:
    # In order, because a source map keeps only the stretch of itself that it last read.
    for piece in sorted(pieces, key=lambda piece: (piece["corpus"], piece["document"])):
        if piece["document"] < 0:
            piece["patch"] = len(subject.run.patches) + piece["document"]
        else:
            corpus, document = subject.corpora[piece["corpus"]], piece["document"]
            piece |= {"source": vars(corpus.source(document)), "document_length": int(corpus.lengths[document])}
