"""Which input goes into which shard, and which shards of an earlier build still hold."""

from msgspec.structs import asdict

from tokenloom.corpus.folder import Folder, Job, damaged_files
from tokenloom.corpus.manifest import EMPTY, Manifest, Shard
from tokenloom.errors import InputError, TokenloomError
from tokenloom.records.pieces import Piece, Surveyor
from tokenloom.threads import ordered_map


def shard_name(number: int) -> str:
    return f"shard-{number:05d}"


def group_pieces(pieces: list[Piece], shard_size: int) -> list[list[Piece]]:
    """Fill each shard with pieces until it reaches its size. Two pieces of one file never share a shard."""
    shards: list[list[Piece]] = []
    size = shard_size
    for piece in pieces:
        if size >= shard_size or piece.start or size + piece.size > 1.5 * shard_size:
            shards.append([])
            size = 0
        shards[-1].append(piece)
        size += piece.size
    return shards


def reusable_shards(
    folder: Folder,
    job: Job,
    planned: list[list[Piece]] | None,
    surveyor: Surveyor,
    *,
    skip: bool,
    overwrite: bool,
    workers: int,
) -> tuple[Manifest | None, dict[str, Shard]]:
    """The finished corpus if it is this very job's, and the whole shards that this job would write again.

    `planned` is None where the input can be read only once.
    """
    try:
        finished, earlier, shards = folder.earlier_work()
    except InputError as error:
        if overwrite:
            return None, {}
        raise InputError(error.path, error.line, error.cause, "Pass --overwrite to replace the corpus.") from None
    if earlier is None:
        return None, {}
    current: dict[str, Shard] = {}
    difference = _difference(earlier, job, planned)
    if planned and not difference:
        for number, pieces in enumerate(planned[: max(int(name[6:]) for name in shards) + 1]):
            digests = [surveyor.digest(piece) for piece in pieces]
            shard = shards.get(shard_name(number))
            sources = [(source.piece, source.digest) for source in shard.inputs] if shard else []
            if shard and sources == list(zip(map(surveyor.numbered, pieces), digests, strict=True)):
                if skip or shard.dropped.keys() <= {EMPTY}:
                    current[shard.name] = shard
                else:
                    difference = "it skipped records, and this job would stop at them"
            elif finished:
                difference = f"the input has changed, in or near {pieces[0].path}"
        if finished and len(planned) != len(shards):
            difference = "the input has changed in size"
    if difference and not overwrite:
        state = "a corpus" if finished else "an unfinished build"
        raise TokenloomError(
            f"{folder.path} holds {state} from a different job: {difference}. "
            "Pass --overwrite to replace it, or choose another folder."
        )
    damage = ordered_map(lambda shard: damaged_files(folder.path, shard), current.values(), workers)
    whole = {name: shard for (name, shard), damaged in zip(current.items(), damage, strict=True) if not damaged}
    return (finished if not difference and len(whole) == len(shards) else None), whole


def _difference(earlier: Job, job: Job, planned: list[list[Piece]] | None) -> str | None:
    if planned is None:
        return "input from a pipe or from Python cannot be compared with it"
    if changed := [key for key, value in asdict(job.settings).items() if getattr(earlier.settings, key) != value]:
        return f"it has another {', '.join(changed)}"
    return None if earlier.paths == job.paths else "it has other input files"
