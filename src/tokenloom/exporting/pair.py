"""One Megatron pair: a sequence for each document, or for each row."""

from pathlib import Path
from typing import BinaryIO

from tokenloom.corpus import megatron
from tokenloom.corpus.manifest import BIN, IDX, MASK
from tokenloom.exporting.contents import Contents


def write_pair(contents: Contents, prefix: Path) -> None:
    """If some token has no loss, a `.mask` lies beside the pair."""
    paths, unmasked = {suffix: Path(f"{prefix}{suffix}") for suffix in (BIN, IDX, MASK)}, 0
    with paths[BIN].open("wb") as tokens, paths[IDX].open("w+b") as index, paths[MASK].open("wb") as masks:
        megatron.start_index(index)
        for ids, mask in contents.map(contents.tokens):
            tokens.write(ids.values.data)
            index.write(ids.lengths.astype("<i4").data)
            if mask is None or mask.values.all():
                unmasked += len(ids.values)
            else:
                _write_ones(masks, unmasked)
                masks.write(mask.values.data)
                unmasked = 0
        megatron.finish_index(index, contents.dtype)
        if masked := masks.tell() > 0:
            _write_ones(masks, unmasked)
    if not masked:
        paths[MASK].unlink()


def _write_ones(file: BinaryIO, count: int) -> None:
    file.writelines(b"\1" * min(megatron.CHUNK, count - done) for done in range(0, count, megatron.CHUNK))
