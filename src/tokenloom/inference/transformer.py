"""`transform`: a `.out` for each input file, with exactly one row for each record."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import groupby, tee
from operator import itemgetter
from typing import Any, NamedTuple, Unpack

from tokenloom.corpus.folder import is_corpus_file
from tokenloom.errors import InputError, TokenloomError, check_choice
from tokenloom.executors import Executor, check_executor, open_executor
from tokenloom.gpu import is_gpu
from tokenloom.inference.contract.bodies import CSV, JSON_LINES
from tokenloom.inference.contract.service import Service
from tokenloom.inference.entries import Entry, EntryReader
from tokenloom.inference.models.model import ModelOptions
from tokenloom.inference.outputs import SUFFIX, Output, Receipt, relative_names
from tokenloom.inference.rows import OUTPUT_FORMATS, CsvRows, JsonRows
from tokenloom.records.inputs import FORMATS, find_files, is_pipe, names_in
from tokenloom.records.records import WHOLE_RECORD, Field, ReadOptions, checked_delimiter, checked_encoding
from tokenloom.storage import Address, Hasher, Location, absolute, digest, digest_file, stamp, writing

# What is read ahead and sorted by length: all that memory holds of the input.
_CHUNK_RECORDS, _CHUNK_CHARACTERS = 4096, 1 << 19


class _File(NamedTuple):
    output: Output
    digest: str
    names: list[str]


# A file's last item has no entry, so that even an empty file has one.
Chunk = list[tuple[_File, Entry | None]]


def transform(
    inputs: "Address | Sequence[Address]",
    model: Any,
    out: Address,
    *,
    handler: str | os.PathLike[str] | None = None,
    content_type: str = CSV,
    text: str | None = None,
    keep: Sequence[str] | str = (),
    join: bool = False,
    output_format: str = "jsonl",
    format: str | None = None,
    per_file: bool = False,
    no_header: bool = False,
    delimiter: str | None = None,
    no_quotes: bool = False,
    encoding: str | None = None,
    on_error: str = "stop",
    overwrite: bool = False,
    executor: str = "local",
    ray_address: str | None = None,
    progress: Callable[[int, int | None], object] | None = None,
    **options: Unpack[ModelOptions],
) -> dict[str, Any]:
    """Write `out/<relative path>.out` for each input file, and report on them. The same call skips finished files.

    The keywords are the flags of `tokenloom transform`. For texts in memory, use `Model.predict`.
    """
    check_choice("on_error", on_error, ("stop", "skip"))
    check_choice("output_format", output_format, OUTPUT_FORMATS)
    check_choice("format", format or FORMATS[0], FORMATS)
    check_choice("content_type", content_type, (CSV, JSON_LINES))
    keep = [name.strip() for name in keep.split(",") if name.strip()] if isinstance(keep, str) else list(keep)
    fields = (Field(text or "text"), *[WHOLE_RECORD] * bool(join or keep))
    csv = not no_header, checked_delimiter(delimiter), not no_quotes
    reader = EntryReader(
        ReadOptions(fields, text is not None, format, *csv, checked_encoding(encoding), per_file),
        [] if join else keep,
        on_error == "skip",
    )
    check_executor(executor, workers := options.get("workers"), ray_address)
    if executor == "ray":
        if is_gpu(options.get("device", "cpu")):
            raise TokenloomError("Ray's tasks get a core each, and no GPU. Leave out --device or --executor.")
        options["workers"] = 1
    service = Service(model, handler, **options)
    job = digest(repr([service.fingerprint, reader, output_format, content_type]).encode())
    outputs = _plan(inputs, absolute(out), job, reader)
    finished = {output.input: receipt for output in outputs if (receipt := output.finished(overwrite))}
    pending = [output for output in outputs if output.input not in finished]
    predict = partial(service.predict, content_type=content_type)
    with open_executor(executor, workers, ray_address) if executor == "ray" and pending else nullcontext() as pool:
        receipts = finished | _Work(reader, predict, pool, output_format, progress).run(pending)
    files = [
        {"input": output.input, "output": str(output.path), "skipped": output.input in finished}
        | {"records": receipts[output.input].records, "errors": receipts[output.input].errors}
        for output in outputs
    ]
    totals = {name: sum(getattr(receipt, name) for receipt in receipts.values()) for name in ("records", "errors")}
    return totals | {"files": files, "notes": reader.notes}


def _plan(inputs: Any, out: Location, job: str, reader: EntryReader) -> list[Output]:
    if out.exists() and not out.is_dir():
        raise TokenloomError(f"{out} is a file. Give a folder for the output.")
    listed = inputs if isinstance(inputs, list | tuple) else [inputs]
    if not listed or not all(named := list(map(names_in, listed))):
        raise TokenloomError("Give files, folders or globs. For texts in memory, use Model.predict.")
    names = [name for some in named for name in some or ()]
    paths = find_files(
        names,
        any_suffix=bool(reader.options.format or reader.options.per_file),
        is_output=lambda path: is_corpus_file(path) or (path.endswith(SUFFIX) and path.startswith(f"{out}/")),
        notes=reader.notes,
    )
    for path in filter(is_pipe, paths):
        raise InputError(path, None, "a pipe has no name to give its results", "Save it as a file.")
    return [Output(path, out, name, job) for path, name in zip(paths, relative_names(names, paths), strict=True)]


def _texts_of(chunk: Chunk) -> list[str]:
    return [entry.text for _, entry in chunk if entry and not entry.error]


def _predict(predict: Callable[..., Any], texts: list[str], progress: Callable[[float], object] | None = None) -> Any:
    return predict(texts, progress) if texts else []


@dataclass
class _Work:
    reader: EntryReader
    predict: Callable[..., list[dict[str, Any]]]
    pool: Executor | None  # without one, the model's own threads share each chunk
    output_format: str
    progress: Callable[[int, int | None], object] | None
    _example: dict[str, Any] | None = None
    _failure: Exception | None = None

    def run(self, outputs: list[Output]) -> dict[str, Receipt]:
        total = sum(stamp(output.input).size for output in outputs)
        results = self._results(self._chunks(outputs), total)
        return {file.output.input: self._write(file, rows) for file, rows in groupby(results, itemgetter(0))}

    def _chunks(self, outputs: list[Output]) -> Iterator[Chunk]:
        """Chunks run across files, so that many small files fill batches as one large one does."""
        chunk: Chunk = []
        size = 0
        try:
            for output in outputs:
                file = _File(output, digest_file(output.input), self.reader.check(output.input))
                for entry in self.reader.entries(output.input):
                    if size >= _CHUNK_CHARACTERS or len(chunk) >= _CHUNK_RECORDS:
                        yield chunk
                        chunk, size = [], 0
                    chunk.append((file, entry))
                    size += len(entry.text)
                chunk.append((file, None))
        except (TokenloomError, OSError) as error:
            self._failure = error  # raised once the files before the bad one have their results
        yield chunk

    def _results(self, chunks: Iterator[Chunk], total: int) -> Iterator[tuple[_File, Entry | None, Any]]:
        done, (chunks, ahead) = 0.0, tee(chunks)
        remote = self.pool.map(_predict, map(_texts_of, ahead), self.predict) if self.pool else None
        del ahead  # or, with no pool to use it, it would keep every chunk
        for chunk in chunks:
            size = sum(entry.size for _, entry in chunk if entry)
            advance = partial(self._advance, done, size, total)
            results = deque(next(remote) if remote else _predict(self.predict, _texts_of(chunk), advance))
            self._advance(done := done + size, 0, total, 0)
            self._example = self._example or (results[0] if results else None)
            for file, entry in chunk:
                yield file, entry, entry and (entry.error or results.popleft())
        if self._failure:
            raise self._failure

    def _advance(self, done: float, size: float, total: int, share: float) -> None:
        if self.progress:
            self.progress(round(done + size * share), total)

    def _write(self, file: _File, results: Iterator[tuple[_File, Entry | None, Any]]) -> Receipt:
        output, hasher, records, errors = file.output, Hasher(), 0, 0
        rows: JsonRows | CsvRows = JsonRows()
        if self.output_format == "csv":
            rows = CsvRows(file.names, self._example or self.predict([""], None)[0], self.reader.skip)
        output.path.parent.mkdir(parents=True, exist_ok=True)
        with writing(output.path) as stream:
            stream.write(line := rows.header())
            hasher.update(line)
            for _, entry, result in results:
                if entry is None:
                    break
                stream.write(line := rows.line(entry.columns, result))
                hasher.update(line)
                records, errors = records + 1, errors + bool(entry.error)
            if digest_file(output.input) != file.digest:
                raise InputError(output.input, None, "the file changed meanwhile", "Run again once it is complete.")
            output.vouch(receipt := Receipt(output.job, output.input, file.digest, hasher.hexdigest(), records, errors))
        return receipt
