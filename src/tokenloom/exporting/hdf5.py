"""The HDF5 files that Cerebras ModelZoo's loaders read."""

from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib

from tokenloom.errors import TokenloomError, import_extra
from tokenloom.exporting.contents import Contents, Documents, Rows
from tokenloom.kernels.tables import NO_LOSS
from tokenloom.ragged import Array
from tokenloom.run.run import Run


def write_hdf5(contents: Contents, path: Path) -> None:
    if isinstance(contents, Documents) and contents.corpus.has_masks:
        raise TokenloomError("Cerebras's format for a corpus has no loss mask. Plan a run of it, and export that.")
    h5py = import_extra("h5py", "hdf5")
    # Through a Python file, so that a full disk is an ordinary error.
    with path.open("w+b") as raw, h5py.File(raw, "w") as file:
        if isinstance(contents, Rows):
            _write_rows(contents, file)
        else:
            _write_stream(contents, file)


def _write_stream(documents: Documents, file: Any) -> None:
    data, done = file.create_dataset("data", documents.shape, "i4"), 0
    for ids, _ in documents.map(documents.tokens):
        data[done : (done := done + len(ids.values))] = ids.values.astype(np.int32)


def _write_rows(rows: Rows, file: Any) -> None:
    run = rows.run
    shape = (3 if run.form.joined or run.settings.layout in ("pad", "windows") else 5, run.seq_len)
    file.attrs["n_examples"] = len(rows)
    data = file.create_dataset("data", (len(rows), *shape), "i4", chunks=(1, *shape), compression="gzip")

    # The library would compress on one thread.
    def chunks(block: Array) -> list[bytes]:
        return [isal_zlib.compress(row.data) for row in _features(run, block, shape[0])]

    for row, chunk in enumerate(chunk for block in rows.map(chunks) for chunk in block):
        data.id.write_direct_chunk((row, 0, 0), chunk)


def _features(run: Run, samples: Array, count: int) -> Array:
    """`input_ids`, the loss mask and `labels`; then, for rows of several documents, `attention_span` and positions."""
    batch = run.take(samples)
    learned, segments = batch.targets != NO_LOSS, batch.segment_ids
    goes_on = (segments > 0) & (np.diff(segments, axis=1, append=-1) == 0)
    following = np.where(goes_on, np.roll(batch.input_ids, -1, axis=1), run.form.pad)
    planes = [batch.input_ids, learned, np.where(learned, batch.targets, following)]
    if count > len(planes):
        bounds = batch.cu_seqlens
        later = (np.repeat(bounds[1:], np.diff(bounds)) - 1 - np.arange(segments.size)).reshape(segments.shape)
        planes += [later * (segments > 0), batch.position_ids * (segments > 0)]
    return np.stack(planes, axis=1, dtype=np.int32)
