"""Digests that pin a run's data, without reading terabytes each time that it opens."""

from pathlib import Path

from tokenloom.cache import cached
from tokenloom.corpus import manifest
from tokenloom.corpus.corpus import Corpus
from tokenloom.storage import Hasher, digest_file, read_range

# A foreign file past this size is pinned by its size and by evenly spread samples.
WHOLE_BYTES = 4 << 30
_SAMPLES, _SAMPLE_BYTES = 4096, 1 << 16


def pin_file(path: Path, *, sampled: bool = False) -> str:
    """A file's digest, remembered for as long as the system shows no change to the file."""
    status = path.stat()
    sampled = sampled and status.st_size > WHOLE_BYTES

    def read() -> bytes:
        if not sampled:
            return digest_file(path).encode()
        hasher = Hasher(b"%d" % status.st_size)
        for sample in range(_SAMPLES):
            start = (status.st_size - _SAMPLE_BYTES) * sample // (_SAMPLES - 1)
            hasher.update(next(read_range(path, start, start + _SAMPLE_BYTES)))
        return hasher.hexdigest().encode()

    # A small file is read faster than its digest is stored, and could change twice within one tick of the clock.
    if status.st_size < 1 << 24:
        return read().decode()
    stamp = str(path), sampled, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    return bytes(cached("digests", stamp, read)).decode()


def pin_corpus(corpus: Corpus) -> dict[str, str]:
    """Our manifest vouches for the shards that are older than it. Any other is hashed."""
    if not corpus.manifest:
        files = {suffix: Path(corpus.prefixes[0] + suffix) for suffix in (manifest.IDX, manifest.BIN)}
        return {
            suffix: pin_file(path, sampled=suffix == manifest.BIN) for suffix, path in files.items() if path.exists()
        }
    written = (corpus.path / manifest.NAME).stat().st_mtime_ns
    pins = {"corpus": corpus.manifest.fingerprint}
    for shard in corpus.manifest.shards:
        for suffix in shard.files.keys() & {manifest.BIN, manifest.IDX, manifest.MASK}:
            path = corpus.path / (shard.name + suffix)
            if path.stat().st_mtime_ns >= written and (found := pin_file(path)) != shard.files[suffix]:
                pins["corpus"] = found
    return pins
