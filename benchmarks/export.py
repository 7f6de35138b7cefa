"""Export and edit a corpus of the three texts, against plain loops over its documents."""

import json
import shutil
import tempfile
from functools import partial
from pathlib import Path

from measure import CORPORA, GPT2, arguments, call, heading, in_turn, row, run, timed

import tokenloom as tl

SUFFIXES = ("jsonl", "csv", "parquet", "npy", "bin", "h5")


def export(source: str, out: str) -> float:
    return timed(lambda: tl.export(source, out, overwrite=True))


def decode_loop(source: str, out: str) -> float:
    """What a script would do: decode each document with `tokenizers`, and write it with `json`."""

    def work() -> None:
        corpus = tl.Corpus(source)
        decode = corpus.tokenizer.reference.library.decode
        with open(out, "w") as file:
            file.writelines(json.dumps({"text": decode(ids.tolist())}) + "\n" for ids in corpus)

    return timed(work)


def edit(source: str, out: str, shards: int) -> float:
    """Drop the first document of so many shards."""
    shutil.rmtree(out, ignore_errors=True)
    return timed(lambda: tl.edit(source, out, drop=tl.Corpus(source).firsts[:shards]))


def main() -> None:
    options = arguments(__doc__, ["export", "edit"])
    with tempfile.TemporaryDirectory(dir=options.data) as name:
        folder = Path(name).absolute()
        # In other processes, since a child's peak memory starts at its parent's.
        inputs, plan = [options.data.absolute() / f"{text}.jsonl" for text in CORPORA], folder / "run.json"
        run("-m", "tokenloom", "build", *inputs, "-t", GPT2, "-o", folder / "corpus", "--shard-size", "64MiB")
        run("-m", "tokenloom", "plan", folder / "corpus", "-o", plan, "--seq-len", 2048, "--batch-size", 32)
        corpus = tl.Corpus(folder / "corpus")
        jobs = {}
        if "export" in options.only:
            jobs["corpus to .jsonl, by a loop over `decode`"] = (decode_loop, corpus.path, folder / "loop.jsonl")
            for kind, source in (("corpus", corpus.path), ("run", plan)):
                jobs |= {f"{kind} to .{suffix}": (export, source, folder / f"out.{suffix}") for suffix in SUFFIXES}
        if "edit" in options.only:
            for shards in (1, len(corpus.prefixes)):
                jobs[f"edit {shards} of {len(corpus.prefixes)} shards"] = (edit, corpus.path, folder / "new", shards)
        timings = in_turn({name: partial(call, *job) for name, job in jobs.items()}, options.repeats)
        heading(f"{corpus.token_count:,} tokens", "Seconds", "Million tokens/s", "Peak MB")
        for name, (seconds, megabytes, _) in timings.items():
            row(name, f"{seconds:.2f}", f"{corpus.token_count / seconds / 1e6:,.0f}", f"{megabytes:,.0f}")


if __name__ == "__main__":
    main()
