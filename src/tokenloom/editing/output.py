"""Write the edited corpus: a folder for one of ours, and a pair for a foreign one."""

import contextlib
import os
import shutil
import warnings
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from tokenloom.corpus import manifest, megatron
from tokenloom.corpus.bulk import SourceTable, blocks_of
from tokenloom.corpus.corpus import Corpus
from tokenloom.corpus.files import damaged_files, damaged_tokenizer
from tokenloom.corpus.folder import Folder
from tokenloom.corpus.manifest import Counts, Edit, Input, Manifest, PairEdits, Shard
from tokenloom.corpus.megatron import PAIR, pair_prefix
from tokenloom.corpus.receipts import Job
from tokenloom.corpus.staging import check_free, staged
from tokenloom.editing.changes import Changes
from tokenloom.editing.shards import rewrite_shard
from tokenloom.errors import InputError, TokenloomError
from tokenloom.ragged import offsets_of
from tokenloom.records.pieces import Piece
from tokenloom.run.pins import pin_corpus
from tokenloom.storage import Location, digest, digest_file, is_remote, is_within, room_for, sync
from tokenloom.threads import available_cores, ordered_map


def check_apart(out: Path, originals: Sequence[Corpus]) -> None:
    for corpus in originals:
        files = Path(corpus.prefixes[0]).parent
        if is_within(pair_prefix(out), corpus.path) or (is_within(out, files) and is_within(files, out)):
            raise TokenloomError(f"{out} is where {corpus.path} lies, and an edit never touches it. Choose another.")


def write_edited(changes: Changes, out: Path, overwrite: bool) -> Corpus:
    """The same edit into the same place writes nothing again."""
    corpus, pins = changes.corpus, pin_corpus(changes.corpus)
    if corpus.manifest and pins["corpus"] != corpus.manifest.fingerprint:
        raise TokenloomError(f"{corpus.path} is damaged. Run `tokenloom verify` on it, and mend it before you edit it.")
    if is_remote(corpus.path):
        raise TokenloomError(f"{corpus.path} is in a store, and documents are edited on a disk. Copy it to one first.")
    # Two corpora of the same tokens may have other sources.
    job = digest(repr((pins, corpus.manifest, changes.digest)).encode())
    edit = Edit(str(corpus.path), job, **changes.counts)
    if corpus.manifest:
        with room_for(out), Folder(out) as folder:
            if not _is_done(folder, edit, overwrite):
                _write_folder(changes, corpus.manifest, edit, folder)
        return Corpus(out)
    out = pair_prefix(out)
    if Path(mask := corpus.prefixes[0] + manifest.MASK).exists():
        remedy = "To keep the loss, edit the corpus or run that it came from."
        warnings.warn(f"{mask} is not read, so the edited pair has no mask. {remedy}", stacklevel=3)
    if not _is_pair_done(corpus, out, edit, overwrite):
        _write_pair(changes, edit, out)
    return Corpus(out, corpus.tokenizer if corpus.has_tokenizer else None)


def _is_same(edits: list[Edit], edit: Edit) -> bool:
    return bool(edits) and edits[-1].job == edit.job


def _is_done(folder: Folder, edit: Edit, overwrite: bool) -> bool:
    finished, job, _ = folder.earlier_work(overwrite=overwrite)
    if finished and _is_same(finished.edits, edit):
        damaged = (damaged_files(folder.path, shard) for shard in finished.shards)
        return not damaged_tokenizer(folder.path, finished) and not any(damaged)
    if job and job.paths != [edit.job] and not overwrite:
        raise TokenloomError(f"{folder.path} holds another corpus. Pass --overwrite to replace it, or choose another.")
    return False


def _is_pair_done(original: Corpus, out: Path, edit: Edit, overwrite: bool) -> bool:
    with contextlib.suppress(*[InputError] * overwrite):
        there = PairEdits.read(str(out))
        if _is_same(there.edits, edit):
            if not damaged_files(out.parent, there.shards[0]):
                return True
            overwrite = True
    check_free(out, PAIR, [f"{original.path}{suffix}" for suffix in PAIR], overwrite)
    return False


def _refuse_damage(paths: list[Location]) -> None:
    """Or else the damage would get a new hash, and pass for sound."""
    for path in paths:
        raise InputError(str(path), None, "the file is damaged or missing", "Mend the corpus before you edit it.")


def _write_folder(changes: Changes, old: Manifest, edit: Edit, folder: Folder) -> None:
    original, edits = Path(str(changes.corpus.path)), [*old.edits, edit]
    firsts = offsets_of(np.array([shard.documents for shard in old.shards]))
    touched = np.diff(changes.documents.searchsorted(firsts)) > 0

    def rewrite(number: int) -> Shard:
        _refuse_damage(damaged_files(original, shard := old.shards[number]))
        ledger, prefix = original / (shard.name + manifest.DROPPED), folder.work / shard.name
        return rewrite_shard(changes, shard, int(firsts[number]), ledger, prefix, len(edits))

    _refuse_damage(damaged_tokenizer(original, old))
    folder.begin(Job(old.settings, [edit.job]), [])
    shards, numbers = list(old.shards), np.flatnonzero(touched).tolist()
    for number, shard in zip(numbers, ordered_map(rewrite, numbers, available_cores()), strict=True):
        shards[number] = shard
        folder.commit(shard)
    # A link goes straight to its place: left in the work folder, a later build would write through it.
    reused = [shards[number] for number in np.flatnonzero(~touched)]
    for shard in reused:
        folder.commit(replace(shard, files={}))
    for shard in reused:
        for suffix in shard.files:
            _link(original / (shard.name + suffix), Path(str(folder.path), shard.name + suffix))
    files = {name: (original / manifest.TOKENIZER_FOLDER / name).read_bytes() for name in old.tokenizer.files}
    folder.finish(replace(old, counts=Counts.of(shards), shards=shards, edits=edits), files)


def _link(source: Path, target: Path) -> None:
    """Share a file where the system can, and otherwise copy it."""
    try:
        os.link(source.resolve(), target)
    except OSError:
        shutil.copyfile(source, target)
        sync(target)


def _write_pair(changes: Changes, edit: Edit, out: Path) -> None:
    corpus = changes.corpus
    earlier = PairEdits.read(corpus.prefixes[0])
    old = earlier.shards[0] if earlier.shards else _as_shard(corpus)
    _refuse_damage(damaged_files(corpus.path.parent, old))
    with staged(out, PAIR) as prefix:
        ledger = Path(corpus.prefixes[0] + manifest.DROPPED)
        shard = rewrite_shard(changes, old, 0, ledger, prefix, len(earlier.edits) + 1)
        _keep_document_table(changes, index := Path(f"{prefix}{manifest.IDX}"))
        shard = replace(shard, files=shard.files | {manifest.IDX: digest_file(index)})
        PairEdits([*earlier.edits, edit], [shard]).write(str(prefix))


def _as_shard(corpus: Corpus) -> Shard:
    """A pair that no edit has described. Its inputs are those of its source map, or else itself."""
    import pyarrow.compute as pc

    sources, runs = SourceTable(corpus, kept=False), list[tuple[str, int]]()
    for block in blocks_of(corpus, range(len(corpus))):
        encoded = pc.run_end_encode(sources.take(block)[0].chunk(0))
        runs += zip(encoded.values.to_pylist(), np.diff(encoded.run_ends.to_numpy(), prepend=0).tolist(), strict=True)
    inputs = [Input(Piece(path), None, sum(run[1] for run in same), 0) for path, same in groupby(runs, itemgetter(0))]
    return Shard(
        name=corpus.path.name,
        documents=len(corpus),
        tokens=corpus.token_count,
        learned=None,
        dropped={},
        repaired=0,
        inputs=inputs,
        notes=[],
        files={},
    )


def _keep_document_table(changes: Changes, index: Path) -> None:
    """Where the original groups its sequences, as it does sentences, the new index keeps the groups."""
    table, count = changes.corpus.shard(0).index.table, len(changes.corpus)
    if not len(table) or table[-1] != count or np.array_equal(table, np.arange(count + 1)):
        return
    table = np.unique(table - changes.removed.searchsorted(table))
    with index.open("r+b") as file:
        *start, sequences, _ = megatron.HEADER.unpack(file.read(megatron.HEADER.size))
        file.seek(0)
        file.write(megatron.HEADER.pack(*start, sequences, len(table)))
        file.truncate(file.seek(megatron.HEADER.size + 12 * sequences))
        file.write(table.astype("<i8").data)
