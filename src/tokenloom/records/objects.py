"""A Python iterable of strings or dicts. A record's line is its position, from 1."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from tokenloom import utf8
from tokenloom.kernels import tables
from tokenloom.ragged import Array, Ragged
from tokenloom.records.arrow import as_json
from tokenloom.records.json import describe, look_up
from tokenloom.records.records import Block, Context, Field, Records, assemble, field_names, missing_field, not_text
from tokenloom.records.window import BLOCK_BYTES

_MOST_ROWS = 1 << 15


class _Missing(list[str]):
    """Stands for a field that a record lacks, and lists those that it has."""


def read_objects(context: Context, source: Iterable[Any]) -> Iterator[Block]:
    first, *others = names = [wanted.name for wanted in context.options.fields]
    line, size = 1, 0
    values: list[Any] = []
    # Values are taken at once, since a generator may fill the same dict again.
    for record in source:
        value = record if type(record) is str else _value(record, first, bare=True)
        values.append(value)
        size += len(value) if type(value) is str else 256
        if others:
            values += [_value(record, name, bare=False) for name in others]
        if size >= BLOCK_BYTES or len(values) >= _MOST_ROWS:
            yield Block(partial(_parse, context, values, line), size, 0)
            line, size, values = line + len(values) // len(names), 0, []
    yield Block(partial(_parse, context, values, line), size, 0)


def rows_of_pandas(source: Any, fields: tuple[Field, ...]) -> Iterable[Any] | None:
    """The rows of a frame or series with columns of Python objects, which Arrow may refuse. Otherwise None."""
    if source.ndim == 1:
        return utf8.objects_of_pandas(source) if source.dtype == object else None
    if not (source.dtypes == object).any():  # noqa: E721 - NumPy's comparison
        return None
    wanted = [field.name for field in fields]
    names = wanted if set(wanted) <= set(source.columns) else list(source.columns)
    columns = (utf8.objects_of_pandas(source[name]) for name in names)
    return (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))


def _value(record: Any, name: str, *, bare: bool) -> Any:
    if type(record) is not dict and not isinstance(record, Mapping):
        return record if bare else _Missing()
    try:
        return look_up(record, name)
    except KeyError:
        return _Missing(field_names(dict(record)))


def _parse(context: Context, values: list[Any], line: int) -> Records:
    fields = context.options.fields
    columns = {wanted: values[index :: len(fields)] for index, wanted in enumerate(fields)}

    def explain(row: int, wanted: Field, outcome: int) -> tuple[str, str]:
        value = columns[wanted][row]
        return missing_field(wanted, value) if outcome == tables.MISSING else not_text(wanted, describe(value))

    places = context.places(line + np.arange(len(values) // len(fields)))
    return assemble(context, places, (_convert(wanted, columns[wanted]) for wanted in fields), explain)


def _convert(wanted: Field, values: list[Any]) -> tuple[Ragged, Array]:
    strings, outcomes = list(values), np.full(len(values), tables.FOUND, np.uint8)
    for row in [row for row, value in enumerate(values) if not isinstance(value, str)]:
        strings[row] = None
        if values[row] is None:
            outcomes[row] = tables.ABSENT
        elif isinstance(values[row], _Missing):
            outcomes[row] = tables.MISSING
        elif wanted.text:
            outcomes[row] = tables.NOT_TEXT
        else:
            strings[row] = as_json(values[row])
    texts, repaired = utf8.from_strings_with_repairs(strings)
    outcomes[repaired] = tables.REPAIRED
    return texts, outcomes
