"""A build's input: files, which can be planned and read again, or a stream, which can be read once."""

from collections.abc import Iterator
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any

from tokenloom.corpus.folder import is_corpus_file
from tokenloom.corpus.manifest import Settings
from tokenloom.errors import InputError
from tokenloom.records.inputs import find_files, format_of, is_pipe, names_in
from tokenloom.records.pieces import Piece, Surveyor, cut_file
from tokenloom.records.reader import read_piece, read_source
from tokenloom.records.records import Block, Context, Field, Problem, ReadOptions

# A field to keep must turn up within this much of the input, or it is taken for a typing error.
_SEARCH_BYTES = 16 << 20


class Feed:
    def __init__(self, inputs: Any, settings: Settings, fields: tuple[Field, ...]) -> None:
        format, label = settings.format, f"<{type(inputs).__name__}>"
        if isinstance(inputs, Iterator) and not hasattr(inputs, "__arrow_c_stream__"):
            first = list(islice(inputs, 1))
            inputs = sorted(chain(first, inputs)) if first and isinstance(first[0], PathLike) else chain(first, inputs)
        kept = (Field(name, text=False, required=False, flag="--keep") for name in settings.keep)
        self._options = ReadOptions(
            (*fields, *kept),
            settings.text is not None or len(fields) > 1 or settings.prompt is not None,
            format,
            settings.header,
            settings.delimiter,
            settings.quotes,
            settings.encoding,
            settings.per_file,
        )
        self.surveyor = Surveyor()
        self.notes: list[str] = []
        self.size: int | None = None  # as stored; None for a stream
        names = names_in(inputs)
        self.in_memory, self._source = names is None, inputs
        paths = find_files(
            names or [], any_suffix=bool(format or settings.per_file), is_output=is_corpus_file, notes=self.notes
        )
        self._stamps = {path: _stamp(path) for path in paths if not is_pipe(path)}
        if self.in_memory:
            self.pieces = [Piece(label)]
        elif len(self._stamps) < len(paths):
            sizes = {path: stamp[0] for path, stamp in self._stamps.items()}
            self.pieces = [Piece(path, format or format_of(path), 0, sizes.get(path)) for path in paths]
        else:
            self.pieces = [piece for path in paths for piece in cut_file(path, self._options, settings.shard_size)]
            self.size = sum(piece.size for piece in self.pieces)
        self.stream: Iterator[Block] = self.read(self.pieces, self.notes if self.size is None else [])

    def read(self, pieces: list[Piece], notes: list[str]) -> Iterator[Block]:
        for file, piece in enumerate(pieces):
            context = Context(piece.label, file, self._options, notes)
            yield from read_source(context, self._source) if self.in_memory else read_piece(context, piece)
            if context.survey:
                self.surveyor.learn(piece, *context.survey)

    def check_start(self, *, stop: bool) -> None:
        """Read a little, so that a wrong field or format is refused before anything is written or replaced."""
        flags = {wanted.name: wanted.flag for wanted in self._options.fields}
        seen: list[Block] = []
        lacking: dict[str, InputError] | None = None
        size = 0
        for block in self.stream:
            seen.append(block)
            records = block.parse()
            self.raise_first(records.problems * stop, self.pieces)
            if len(records):
                path = self.pieces[records.places["file"][0]].label
                errors = {
                    name: InputError(path, None, cause, f"Check {flags[name]}.")
                    for name, cause in records.lacking.items()
                }
                lacking = errors if lacking is None else {name: lacking[name] for name in lacking if name in errors}
            if lacking == {} or (size := size + block.size) > _SEARCH_BYTES:
                break
        if lacking:
            raise next(iter(lacking.values()))
        self.stream = chain(seen, self.stream) if self.size is None else iter(())

    @staticmethod
    def raise_first(problems: list[Problem], pieces: list[Piece]) -> None:
        if problems:
            raise min(problems).error(pieces[min(problems).file].label)

    def check_unchanged(self, pieces: list[Piece]) -> None:
        for piece in pieces:
            if _stamp(piece.path) != self._stamps[piece.path]:
                raise InputError(
                    piece.path, None, "the file changed during the build", "Build again once it is complete."
                )


def _stamp(path: str) -> tuple[int, int, int]:
    status = Path(path).stat()
    return status.st_size, status.st_mtime_ns, status.st_ino
