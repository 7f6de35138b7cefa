"""NumPy's `.npy` and `.npz`, written a block at a time."""

import zipfile
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from tokenloom.exporting.contents import Contents, Documents, Rows
from tokenloom.ragged import Array
from tokenloom.run.batch import BATCH_ARRAYS


def _write(file: IO[bytes], shape: tuple[int, ...], dtype: Any, blocks: Iterable[Array]) -> None:
    header = {"descr": np.lib.format.dtype_to_descr(np.dtype(dtype)), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    for block in blocks:
        file.write(np.ascontiguousarray(block, dtype).reshape(-1).view(np.uint8).data)


def _tokens(contents: Contents, which: int = 0) -> Iterator[Array]:
    return (pair[which].values for pair in contents.map(contents.tokens))  # type: ignore[union-attr]


def write_npy(contents: Contents, path: Path) -> None:
    with path.open("wb") as file:
        _write(file, contents.shape, contents.dtype, _tokens(contents))


def write_npz(contents: Contents, path: Path) -> None:
    """An archive takes one array after another, so the data is read once for each."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, *array in _of_rows(contents) if isinstance(contents, Rows) else _of_documents(contents):
            # A fixed date, so that the same export has the same bytes.
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as file:
                _write(file, *array)


def _of_documents(documents: Documents) -> Iterator[tuple[Any, ...]]:
    def ends() -> Iterator[Array]:
        total = np.zeros(1, np.int64)
        for lengths in documents.map(documents.corpus.lengths.__getitem__):
            yield (total := total[-1] + np.cumsum(lengths, dtype=np.int64))

    yield "document", (len(documents),), np.int64, documents.map(np.asarray)
    yield "offsets", (len(documents) + 1,), np.int64, chain([np.zeros(1)], ends())
    yield "input_ids", documents.shape, documents.dtype, _tokens(documents)
    if documents.corpus.has_masks:
        yield "loss_mask", documents.shape, bool, _tokens(documents, 1)


def _of_rows(rows: Rows) -> Iterator[tuple[Any, ...]]:
    def array(name: str, block: Array) -> Array:
        return np.asarray(getattr(rows.run.take(block), name), np.int32)

    yield "sample", (len(rows),), np.int64, rows.map(np.asarray)
    for name in BATCH_ARRAYS:
        yield name, (len(rows), rows.run.seq_len), np.int32, rows.map(partial(array, name))
