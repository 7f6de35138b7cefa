"""Ray against threads on the same cores, the driver's cost for many files, and the inputs to a 10 TB estimate."""

import json
import os
import shutil
import time
from functools import partial
from pathlib import Path

from build import fresh
from measure import CORPORA, GPT2, Timing, arguments, call, heading, in_turn, row, run, timed

# The job is this many copies of the corpora, in shards of this size. Both can be set for a trial.
COPIES = int(os.environ.get("COPIES", 30))
FILES = int(os.environ.get("FILES", 100_000))
SHARD_SIZE = os.environ.get("SHARD_SIZE", "256MiB")


def size_of(folder: Path, pattern: str = "*") -> int:
    return sum(path.stat().st_size for path in folder.rglob(pattern) if path.is_file())


def build(out: Path, source: Path, *options: object) -> Timing:
    return fresh(out, "-m", "tokenloom", "build", source, "-t", GPT2, "-o", out, "--json", *options)


def rates(data: Path, out: Path, repeats: int) -> None:
    """As many files, which need no survey, and as one, whose lines Ray must count first."""
    (many := data / "scale-many").mkdir(exist_ok=True)
    sources = [data / f"{name}.jsonl" for _ in range(COPIES) for name in CORPORA]
    with (one := data / "scale-one.jsonl").open("wb") as whole:
        for number, source in enumerate(sources):
            (many / f"{number:04}.jsonl").unlink(missing_ok=True)
            (many / f"{number:04}.jsonl").symlink_to(source)
            with source.open("rb") as file:
                shutil.copyfileobj(file, whole)
    size, cores = one.stat().st_size, len(os.sched_getaffinity(0))
    (tiny := data / "scale-tiny.txt").write_text("a\n")
    build(out, sources[0])  # compiles on first use
    start_up = build(out, tiny, "--executor", "ray").seconds - build(out, tiny).seconds
    print(f"\nStarting and stopping a local Ray instance adds {start_up:.1f} s.")
    heading(f"{size / 1e9:.1f} GB as", "Threads", "Ray", "Ray's share of their rate", "Start-up aside", "For each core")
    for name, source in ((f"{len(sources)} files", many), ("one file", one)):
        job = partial(build, out, source, "--shard-size", SHARD_SIZE)
        threads, ray = in_turn({"threads": job, "ray": partial(job, "--executor", "ray")}, repeats).values()
        assert json.loads(threads.output)["fingerprint"] == json.loads(ray.output)["fingerprint"]
        working = ray.seconds - start_up
        shares = f"{threads.seconds / ray.seconds:.0%}", f"{threads.seconds / working:.0%}"
        row(
            name,
            f"{threads.seconds:.1f} s",
            f"{ray.seconds:.1f} s",
            *shares,
            f"{size / 1e6 / working / cores:.0f} MB/s",
        )

    report = json.loads(ray.output)
    heading("For each TB of this input", "")
    row("Documents", f"{report['documents'] / size * 1e6:,.0f} million")
    row("Tokens", f"{report['tokens'] / size * 1e3:,.0f} billion")
    for label, pattern in (("All output", "*"), ("Indexes, which a run fetches", "*.idx")):
        row(label, f"{size_of(out, pattern) / size * 1e3:,.1f} GB")
    alone = build(out, sources[0], "--workers", 1)
    print(f"\nOne worker's memory, as a build on one thread: {alone.megabytes:,.0f} MB.")
    shutil.rmtree(many)
    one.unlink()
    tiny.unlink()


def drive(source: str, out: str, executor: str, shard_size: int) -> float:
    """Build, and print this process's own cost. That of the workers and of Ray's servers is left out."""
    import resource

    import tokenloom as tl

    started, moments = time.perf_counter(), {}

    def progress(done: int, total: int | None) -> None:
        moments["last"] = time.perf_counter()
        moments.setdefault("first", moments["last"])

    seconds = timed(lambda: tl.build(source, GPT2, out, executor=executor, shard_size=shard_size, progress=progress))
    usage = resource.getrusage(resource.RUSAGE_SELF)
    costs = {
        "before": moments["first"] - started,
        "after": started + seconds - moments["last"],
        "cpu": usage.ru_utime + usage.ru_stime,
        "memory": usage.ru_maxrss / 1024,
    }
    print(json.dumps(costs))
    return seconds


def driver(data: Path, out: Path) -> None:
    """Tiny files, so that the driver's work is what shows. Ten to a shard, as for 10 TB in files of 100 MB."""
    line = json.dumps({"text": "A line of text. " * 60}) + "\n"
    for number in range(FILES):
        (folder := data / "scale-files" / f"{number // 1000:03}").mkdir(parents=True, exist_ok=True)
        (folder / f"{number:06}.jsonl").write_text(line)
    heading(
        f"{FILES:,} files", "Shards", "In all", "To the first shard", "After the last", "Driver's CPU", "Its memory"
    )
    for executor, shard_size in (("local", 1 << 30), ("ray", 1 << 30), ("ray", 10 * len(line))):
        shutil.rmtree(out, ignore_errors=True)
        timing = call(drive, data / "scale-files", out, executor, shard_size)
        costs = json.loads(timing.output.splitlines()[-2])
        seconds = (f"{value:.1f} s" for value in (timing.seconds, costs["before"], costs["after"], costs["cpu"]))
        row(executor, f"{len(list(out.glob('*.idx'))):,}", *seconds, f"{costs['memory']:,.0f} MB")
    opening = run("-c", f"import tokenloom as tl; tl.Corpus({str(out)!r})")
    print(
        f"\nThe last manifest has {(out / 'manifest.json').stat().st_size / 1e6:.1f} MB. "
        f"A process opens that corpus in {opening.seconds:.1f} s and {opening.megabytes:,.0f} MB."
    )
    shutil.rmtree(data / "scale-files")


def main() -> None:
    options = arguments(__doc__, ["rates", "driver"])
    data = options.data.resolve()
    if "rates" in options.only:
        rates(data, data / "out", options.repeats)
    if "driver" in options.only:
        driver(data, data / "out")
    shutil.rmtree(data / "out")


if __name__ == "__main__":
    main()
