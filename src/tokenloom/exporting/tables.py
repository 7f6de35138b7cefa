"""JSON Lines, CSV and Parquet: a record for each document or row."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from tokenloom.exporting.contents import Contents
from tokenloom.ragged import Array, Ragged
from tokenloom.spreadsheet import csv_line

Columns = Callable[[Array], dict[str, Any]]  # a block's numbers to its Arrow arrays


def _values(column: Any) -> list[Any]:
    import pyarrow as pa

    if pa.types.is_list(column.type) and pa.types.is_integer(column.type.value_type):
        return Ragged(column.values.to_numpy(), column.offsets.to_numpy()).to_list()
    return list(column.to_pylist())


def _records(columns: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
    return zip(*map(_values, columns.values()), strict=True)


@functools.cache
def _record_type(*names: str) -> Any:
    """A struct is made five times as fast as a dict. Its own fields are numbered, since a column may have any name."""
    fields = {f"field{number}": name for number, name in enumerate(names)}
    return msgspec.defstruct("Record", list(fields), rename=fields, gc=False)


def write_jsonl(contents: Contents, path: Path, columns_of: Columns) -> None:
    def lines(block: Array) -> bytes:
        columns = columns_of(block)
        return msgspec.json.Encoder().encode_lines(map(_record_type(*columns), *map(_values, columns.values())))

    with path.open("wb") as file:
        file.writelines(contents.map(lines))


def write_csv(contents: Contents, path: Path, columns_of: Columns, *, guard: bool) -> None:
    def lines(block: Array) -> tuple[list[str], str]:
        columns = columns_of(block)
        rows = ([_as_json(cell) for cell in row] for row in _records(columns))
        return list(columns), "".join(csv_line(row, guard=guard) for row in rows)

    with path.open("w", encoding="utf-8", newline="") as file:
        for number, (names, text) in enumerate(contents.map(lines)):
            file.write(text if number else csv_line(names, guard=guard) + text)


def _as_json(cell: Any) -> Any:
    return msgspec.json.encode(cell).decode() if isinstance(cell, list) else cell


def write_parquet(contents: Contents, path: Path, columns_of: Columns) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with contextlib.ExitStack() as stack:
        writer = None
        for columns in contents.map(columns_of):
            table = pa.Table.from_arrays(list(columns.values()), list(columns))
            if writer is None:
                file = stack.enter_context(pa.OSFile(str(path), "w"))
                writer = stack.enter_context(pq.ParquetWriter(file, table.schema, compression="zstd"))
            writer.write_table(table)
