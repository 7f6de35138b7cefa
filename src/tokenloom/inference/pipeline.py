"""Entries into chunks, chunks through the model, and results into their files, in flat memory."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby, tee
from operator import itemgetter
from typing import Any, NamedTuple

from tokenloom.errors import InputError, TokenloomError
from tokenloom.executors import Executor
from tokenloom.inference.entries import Entry, EntryReader
from tokenloom.inference.outputs import Output, Receipt
from tokenloom.inference.rows import CsvRows, JsonRows
from tokenloom.storage import Hasher, digest_file, remove_scraps, stamp, writing

# What is read ahead and sorted by length: all that memory holds of the input.
_CHUNK_RECORDS, _CHUNK_CHARACTERS = 4096, 1 << 19


class _File(NamedTuple):
    output: Output
    digest: str
    names: list[str]


# A file's last item has no entry, so that even an empty file has one.
Chunk = list[tuple[_File, Entry | None]]


def _texts_of(chunk: Chunk) -> list[str]:
    return [entry.text for _, entry in chunk if entry and not entry.error]


def _predict(predict: Callable[..., Any], texts: list[str], progress: Callable[[float], object] | None = None) -> Any:
    return predict(texts, progress) if texts else []


@dataclass
class Pipeline:
    reader: EntryReader
    predict: Callable[..., list[dict[str, Any]]]
    pool: Executor | None  # without one, the model's own threads share each chunk
    output_format: str
    progress: Callable[[int, int | None], object] | None
    _example: dict[str, Any] | None = None
    _failure: Exception | None = None

    def run(self, outputs: list[Output]) -> dict[str, Receipt]:
        remove_scraps(output.path for output in outputs)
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
