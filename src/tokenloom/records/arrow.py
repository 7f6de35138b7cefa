"""Parquet and Arrow files, and anything in memory that exports Arrow. A record's line is its row, from 1."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from tokenloom import utf8
from tokenloom.errors import InputError
from tokenloom.kernels import tables
from tokenloom.ragged import Array, Ragged
from tokenloom.records.records import WHOLE_RECORD, Block, Context, Field, Records, assemble, missing_field, not_text
from tokenloom.records.window import BLOCK_BYTES
from tokenloom.storage import is_remote, open_file

_MOST_ROWS = 1 << 16


@contextlib.contextmanager
def arrow_errors(path: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, MemoryError):
            raise
        cause = f"this cannot be read as {kind} ({' '.join(str(error).split()).rstrip('.')})"
        raise InputError(path, None, cause, "Download or write it again, or name its real --format.") from None


def _rows_per_block(rows: int, size: int) -> int:
    """An even share, so that a little more than a block leaves no crumb."""
    return max(1, -(-rows // max(1, round(size / BLOCK_BYTES))))


def _open(path: str) -> Any:
    return pa.PythonFile(open_file(path), "r") if is_remote(path) else pa.OSFile(path)


def open_parquet(path: str) -> Any:
    import pyarrow.parquet as pq

    # Pages are streamed, so that a row group of any size takes little memory.
    return pq.ParquetFile(_open(path), buffer_size=BLOCK_BYTES, pre_buffer=False, page_checksum_verification=True)


def read_parquet(context: Context, first_row: int, rows: int | None, stored_bytes: int) -> Iterator[Block]:
    """Read whole row groups, from the one that starts at `first_row`."""
    with arrow_errors(context.path, "Parquet"):
        file = open_parquet(context.path)
        paths = _paths(context, file.schema_arrow)
        names = None if WHOLE_RECORD in context.options.fields else [".".join(path) for path in paths if path]
        total = file.metadata.num_rows - first_row + 1 if rows is None else rows

        def batches() -> Iterator[Any]:
            row = 1
            for index in range(file.num_row_groups):
                group = file.metadata.row_group(index)
                if first_row <= row < first_row + total and group.num_rows:
                    # Dictionary encoding can hide how large rows are, so fewer are read at once.
                    size = min(_MOST_ROWS // 8, _rows_per_block(group.num_rows, group.total_byte_size))
                    yield from file.iter_batches(size, [index], names, use_threads=False)
                row += group.num_rows

        yield from read_batches(
            context, batches(), first_row, stored_bytes / max(total, 1), list(dict(_walk(file.schema_arrow, [])))
        )


def read_arrow_file(context: Context, stored_bytes: int) -> Iterator[Block]:
    with arrow_errors(context.path, "Arrow"), _open(context.path) as file:
        indexed = file.read(6) == b"ARROW1"
        file.seek(0)
        reader = pa.ipc.open_file(file) if indexed else pa.ipc.open_stream(file)
        for block in read_batches(
            context, map(reader.get_batch, range(reader.num_record_batches)) if indexed else reader
        ):
            progress = min(block.size, stored_bytes)
            stored_bytes -= progress
            yield block._replace(progress=progress)


def read_exported(context: Context, source: Any) -> Iterator[Block]:
    """Read a table, a data frame or one column."""
    with arrow_errors(context.path, "Arrow"):
        if hasattr(source, "with_format"):  # a Hugging Face dataset, whose rows may be a selection of its table
            stream = (batch for table in source.with_format("arrow").iter(1024) for batch in table.to_batches())
        else:
            stream = _stream_of(source, context.options.fields[0].name)
        yield from read_batches(context, stream)


def _stream_of(source: Any, name: str) -> Any:
    with contextlib.suppress(TypeError, pa.ArrowInvalid):
        return pa.RecordBatchReader.from_stream(source)
    column = pa.chunked_array(source if hasattr(source, "__arrow_c_stream__") else [pa.array(source)])
    return (
        pa.Table.from_struct_array(column) if pa.types.is_struct(column.type) else pa.table([column], [name])
    ).to_batches()


def read_batches(
    context: Context, batches: Iterable[Any], row: int = 1, stored_per_row: float = 0, names: list[str] | None = None
) -> Iterator[Block]:
    """`names` are the source's fields, where the batches hold only some."""
    for batch in batches:
        batch.validate()
        known = names or list(dict(_walk(batch.schema, [])))
        columns = [_column(batch, path) for path in _paths(context, batch.schema)]
        if context.options.fields[-1] is WHOLE_RECORD:
            columns[-1], known = batch.to_struct_array(), [*known, WHOLE_RECORD.name]
        size = sum(column.nbytes for column in columns)
        step = min(_MOST_ROWS, _rows_per_block(len(batch), size))
        for start in range(0, len(batch), step):
            part = [column.slice(start, step) for column in columns]
            count = len(part[0])
            parse = partial(_parse, context, part, known, context.places(row + start + np.arange(count)))
            yield Block(parse, size * count // len(batch), round(stored_per_row * count))
        row += len(batch)


def _paths(context: Context, schema: Any) -> list[list[str]]:
    """For each field, the names that lead to it through the schema's structs. Empty if it is absent."""
    known = dict(_walk(schema, []))
    for wanted in context.options.fields:
        if wanted.name not in known and wanted.required:
            raise InputError(context.path, None, *missing_field(wanted, list(known)))
        if schema.names.count(wanted.name) > 1:
            raise InputError(context.path, None, f"several columns are named {wanted.name!r}", "Rename all but one.")
    return [known.get(wanted.name, []) for wanted in context.options.fields]


def _walk(members: Any, path: list[str]) -> Iterator[tuple[str, list[str]]]:
    for member in members:
        if pa.types.is_struct(member.type):
            yield from _walk(member.type, [*path, member.name])
    yield from ((".".join([*path, member.name]), [*path, member.name]) for member in members)


def _column(batch: Any, path: list[str]) -> Any:
    column = batch.column(path[0]) if path else pa.nulls(len(batch))
    for name in path[1:]:
        column = column.flatten()[column.type.get_field_index(name)]
    return column


def _parse(context: Context, columns: list[Any], known: list[str], places: Array) -> Records:
    def convert(wanted: Field, column: Any) -> tuple[Ragged, Array]:
        with arrow_errors(context.path, "Arrow"):
            column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
            outcomes = np.where(utf8.nulls_of(column), tables.ABSENT, tables.FOUND).astype(np.uint8)
            if wanted.name not in known:
                outcomes[:] = tables.MISSING
            if utf8.is_text(column.type):
                return utf8.from_arrow(column), outcomes
            if wanted.text:
                outcomes[outcomes == tables.FOUND] = tables.NOT_TEXT
                return utf8.from_arrow(pa.nulls(len(column))), outcomes
            if pa.types.is_primitive(column.type):
                return utf8.from_arrow(column.cast(pa.large_string())), outcomes
            return utf8.from_strings([as_json(value) for value in column.to_pylist()]), outcomes

    def explain(row: int, wanted: Field, outcome: int) -> tuple[str, str]:
        if outcome == tables.MISSING:
            return missing_field(wanted, known)
        return not_text(wanted, str(columns[context.options.fields.index(wanted)].type))

    return assemble(context, places, map(convert, context.options.fields, columns), explain)


def as_json(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(
        value, ensure_ascii=False, default=lambda odd: odd.tolist() if hasattr(odd, "tolist") else str(odd)
    )
