"""`tokenloom build` as a whole process, against a gigatoken script and datatrove."""

import json
import os
import shutil
from functools import partial
from pathlib import Path

from measure import CORPORA, GPT2, Timing, arguments, call, heading, in_turn, row, run, tokenizer_file

FORMS = ("jsonl", "jsonl.zst", "parquet")


def prepare(data: str) -> float:
    """The corpora in each form, as two files of equal size so that datatrove's workers share them evenly."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    halves = [
        [line for name in CORPORA for line in Path(data, f"{name}.jsonl").read_bytes().splitlines(True)[half::2]]
        for half in (0, 1)
    ]
    for form in FORMS:
        Path(data, form).mkdir(exist_ok=True)
        for half, lines in enumerate(halves):
            path = f"{data}/{form}/{half}.{form}"
            if form == "parquet":
                pq.write_table(pa.Table.from_pylist(list(map(json.loads, lines))), path, row_group_size=1000)
            else:
                with pa.output_stream(path) as file:
                    file.writelines(lines)
    letters = np.random.default_rng(0).integers(97, 123, (200_000, 200, 10), np.uint8)
    letters[:, :, -1], letters[:, -1, -1] = ord(" "), ord("\n")
    letters.tofile(f"{data}/unique.txt")
    return 0


def fresh(out: Path, *command: object) -> Timing:
    shutil.rmtree(out, ignore_errors=True)
    os.sync()  # so that no contender pays for another's writes
    return run(*command)


def main() -> None:
    options = arguments(__doc__, ["gigatoken", "datatrove", "memory"])
    data = options.data.resolve()
    out = data / "out"
    if not (data / "unique.txt").exists():
        call(prepare, data)

    def ours(*inputs: object) -> Timing:
        return fresh(out, "-m", "tokenloom", "build", *inputs, "-t", GPT2, "-o", out)

    heading("Input", "Peer", "Peer's time", "tokenloom", "Ratio", "Peer's memory", "tokenloom's")
    for peer in [peer for peer in options.only if peer != "memory"]:
        for form in FORMS:
            inputs = sorted((data / form).iterdir())
            ours(*inputs)  # compiles on first use, and fills the page cache
            script = partial(fresh, out, "build_peers.py", peer, tokenizer_file(GPT2), out, *inputs)
            # datatrove takes minutes, so it runs once, between runs of ours.
            repeats = 1 if peer == "datatrove" else options.repeats
            theirs, mine = in_turn({"peer": script, "ours": partial(ours, *inputs)}, repeats).values()
            memory = f"{theirs.megabytes:,.0f} MB" if peer == "gigatoken" else "", f"{mine.megabytes:,.0f} MB"
            row(
                form,
                peer,
                f"{theirs.seconds:.2f} s",
                f"{mine.seconds:.2f} s",
                f"{theirs.seconds / mine.seconds:.2f}×",
                *memory,
            )

    if "memory" in options.only:
        (many := data / "tenfold").mkdir(exist_ok=True)
        for copy in range(20):
            if not (link := many / f"{copy}.jsonl").exists():
                link.symlink_to(data / "jsonl" / f"{copy % 2}.jsonl")
        heading("Input", "Engine", "Time", "Peak memory")
        for engine in ("words", "gigatoken"):
            ours(data / "multilingual.jsonl", "--engine", engine)
            for name, path in (
                ("403 MB", data / "jsonl"),
                ("4 GB", many),
                ("400 MB, no word twice", data / "unique.txt"),
            ):
                timing = ours(path, "--engine", engine)
                row(name, engine, f"{timing.seconds:.1f} s", f"{timing.megabytes:,.0f} MB")
    shutil.rmtree(out)


if __name__ == "__main__":
    main()
