"""`build`: from inputs to a finished corpus."""

import errno
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import tokenizers

import tokenloom
from tokenloom.corpus import manifest
from tokenloom.corpus.corpus import Corpus
from tokenloom.corpus.dropped import read_dropped
from tokenloom.corpus.feed import Feed
from tokenloom.corpus.folder import UNFINISHED, Folder, Job
from tokenloom.corpus.manifest import Counts, Manifest, Settings, Shard, TokenizerCopy
from tokenloom.corpus.options import Options, recipe_for, settle
from tokenloom.corpus.plan import group_pieces, reusable_shards, shard_name
from tokenloom.corpus.shards import ShardMaker
from tokenloom.errors import TokenloomError, check_at_least, check_choice
from tokenloom.storage import digest
from tokenloom.threads import available_cores


def build(
    inputs: Any,
    tokenizer: Any,
    out: str | os.PathLike[str],
    *,
    on_error: str = "stop",
    workers: int | None = None,
    executor: str = "local",
    overwrite: bool = False,
    progress: Callable[[int, int | None], object] | None = None,
    **options: Unpack[Options],
) -> Corpus:
    """Tokenize `inputs` into a corpus in the folder `out`, and open it.

    `inputs` is a path, a glob, a list of those, an iterable of strings or dicts, or anything that exports
    Arrow. The keywords are the flags of `tokenloom build`. `progress` is called with the bytes done and
    their total, which is None for a stream. The same call resumes an interrupted build of files.
    """
    check_choice("on_error", on_error, ("stop", "skip"))
    check_choice("executor", executor, ("local",))
    check_at_least("workers", workers := available_cores() if workers is None else workers, 1)
    tokenizer, settings = settle(tokenizer, options)
    recipe = recipe_for(tokenizer, settings)
    out = Path(os.path.abspath(Path(out).expanduser()))
    feed = Feed(inputs, settings, recipe.fields)
    feed.check_start(stop=on_error == "stop")
    done = 0

    def advance(size: int) -> None:
        nonlocal done
        done += size
        if progress:
            progress(done, feed.size)

    try:
        with Folder(out) as folder:
            maker = ShardMaker(folder, settings, feed, recipe, on_error == "skip", workers, advance)
            _fill(maker, overwrite)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        remedy = "build again" if feed.size is None else "run the same command, which resumes at the last whole shard"
        raise TokenloomError(
            f"There is no room left in {out} ({os.strerror(error.errno)}). Free some space and {remedy}."
        ) from None
    return Corpus(out)


def _fill(maker: ShardMaker, overwrite: bool) -> None:
    """Make whatever the folder still lacks."""
    folder, feed, tokenizer = maker.folder, maker.feed, maker.recipe.tokenizer
    job = Job(maker.settings, list(dict.fromkeys(piece.path for piece in feed.pieces)))
    planned = None if feed.size is None else group_pieces(feed.pieces, maker.settings.shard_size)
    finished, whole = reusable_shards(
        folder, job, planned, feed.surveyor, skip=maker.skip, overwrite=overwrite, workers=maker.workers
    )
    files = tokenizer.definition.files()
    if finished and _has_tokenizer(folder.path, files):
        folder.tidy()
        return
    copy = TokenizerCopy(
        tokenizer.name,
        tokenizer.engine,
        tokenizer.vocab_size,
        tokenizer.pad_id,
        {name: digest(data) for name, data in files.items()},
    )
    folder.begin(job, list(whole.values()))
    shards = [] if planned else list(maker.from_stream())
    for number, pieces in enumerate(planned or ()):
        if (name := shard_name(number)) in whole:
            maker.advance(sum(piece.size for piece in pieces))
        shards.append(whole.get(name) or maker.from_files(name, pieces))
    folder.finish(_describe(folder.path, shards, maker.settings, copy, tokenizer.dtype, feed.notes), files)


def _has_tokenizer(out: Path, files: dict[str, bytes]) -> bool:
    paths = {out / manifest.TOKENIZER_FOLDER / name: data for name, data in files.items()}
    return all(path.is_file() and path.read_bytes() == data for path, data in paths.items())


def _describe(
    out: Path, shards: list[Shard], settings: Settings, tokenizer: TokenizerCopy, dtype: np.dtype[Any], notes: list[str]
) -> Manifest:
    import pyarrow as pa

    counts = Counts.of(shards)
    if not counts.documents:
        first = next(read_dropped(out / UNFINISHED, shards), None)
        example = f" The first is {first.path}, line {first.line}: {first.cause or first.reason}." if first else ""
        raise TokenloomError(
            f"There are no documents: of {counts.records:,} records, {counts.empty:,} are empty and "
            f"{counts.skipped:,} were skipped.{example} Check the input and the fields' names."
        )
    versions = {module.__name__: module.__version__ for module in (tokenloom, np, pa, tokenizers)}
    if tokenizer.engine == "gigatoken":
        from importlib.metadata import version

        versions["gigatoken"] = version("gigatoken")
    return Manifest(
        counts=counts,
        dtype=dtype.name,
        tokenizer=tokenizer,
        settings=settings,
        libraries=versions,
        notes=notes,
        shards=shards,
    )
