"""Every command as a process, on inputs of many shapes, at one size and at ten times that."""

import csv
import gzip
import http.client
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from inference import MODELS
from measure import GPT2, Timing, arguments, call, heading, in_turn, row, run, texts_of, timed

# With no model to wait for, this shows what `transform` itself costs.
HANDLER = "def model_fn(folder):\n    return lambda texts: list(map(len, texts))\n"
SHAPES = {
    "short rows": "rows.jsonl",
    "huge documents": "huge.jsonl",
    "CJK": "cjk.jsonl",
    "escaped JSON": "escaped.jsonl",
    "CSV": "table.csv",
    "gzip": "prose.jsonl.gz",
    "small files": "files",
}
SIZES = (1, 10)


def tokenloom(*words: object) -> Timing:
    return run("-m", "tokenloom", *words)


def prepare(data: str, folder: str, size: int) -> float:
    """At size 10: ten million rows, three documents of 30 MB, 10,000 files, and about 100 MB of each other shape."""

    def lines(texts, escape=False) -> bytes:
        return "".join(json.dumps({"text": text}, ensure_ascii=escape) + "\n" for text in texts).encode()

    out, prose = Path(folder), texts_of(data, "prose", 10 * size)
    words = " ".join(prose).split()
    phrases = lines(" ".join(words[at : at + 6]) for at in range(1_000_000))
    cjk = [text for text in texts_of(data, "multilingual") if len(text.encode()) > 1.8 * len(text) and "。" in text]
    cjk = list(islice(cycle(cjk), int(1e7 * size * len(cjk) / len("".join(cjk).encode()))))
    (out / "rows.jsonl").write_bytes(phrases * size)
    (out / "fewer.jsonl").write_bytes(b"".join(phrases.splitlines(True)[: 100_000 * size]))
    (out / "huge.jsonl").write_bytes(lines("\n".join(prose[third::3]) for third in range(3)))
    (out / "cjk.jsonl").write_bytes(lines(cjk))
    (out / "escaped.jsonl").write_bytes(lines(cjk, escape=True))
    (out / "prose.jsonl.gz").write_bytes(gzip.compress(lines(prose), 1))
    with (out / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(prose)])
    (out / "files").mkdir()
    for number in range(1000 * size):
        (out / "files" / f"{number}.jsonl").write_bytes(lines(prose[number : number + 1]))
    return 0


def fresh(out: Path, *words: object) -> Timing:
    shutil.rmtree(out, ignore_errors=True)
    return tokenloom(*words, "-o", out)


def commands(folder: Path, source: str) -> dict[str, partial[Timing]]:
    corpus, plan, out = folder / f"{source}.corpus", folder / "run.json", folder / "out"
    planning = "plan", corpus, "-o", plan, "--overwrite", "--seq-len", 2048, "--batch-size", 32
    (folder / "handler").mkdir(exist_ok=True)
    (handler := folder / "handler" / "handler.py").write_text(HANDLER)
    few = source.replace("rows", "fewer")
    words = {
        "info": ("info", corpus),
        "verify": ("verify", corpus),
        "plan, pack": (*planning, "--layout", "pack"),
        "plan, concat": planning,
        "show a step": ("show", plan, "--step", 9),
        "find, with steps": ("find", plan, "of the"),
        "find a line": ("find", plan, "--line", f"{source}:2"),
        "export text": ("export", corpus, "-o", folder / "out.jsonl", "--overwrite"),
        "export a run": ("export", plan, "-o", folder / "out.parquet", "--overwrite"),
    }
    writing = {
        "index": ("index", corpus),
        "edit, drop one": ("edit", corpus, "--drop", 1),
        "edit, redact a word": ("edit", corpus, "--redact", "find: thousand"),
        # A tenth of the rows, since a model's time would be a hundred times this.
        "transform, no model": ("transform", folder / few, "--model", handler.parent, "--handler", handler),
    }
    jobs = {name: partial(tokenloom, *command) for name, command in words.items()}
    return jobs | {name: partial(fresh, out, *command) for name, command in writing.items()}


def report(name: str, jobs: list[partial[Timing]], repeats: int) -> None:
    timings = in_turn(dict(enumerate(jobs)), repeats).values()
    row(name, *(f"{timing.seconds:.1f} s, {timing.megabytes:,.0f} MB" for timing in timings))


def start_up(folder: Path, repeats: int) -> None:
    (source := folder / "tiny.txt").write_text("A loom holds the warp.\n" * 50)
    corpus, plan = folder / "tiny", folder / "tiny.json"
    jobs = {
        "--help": partial(tokenloom, "--help"),
        "build": partial(fresh, corpus, "build", source, "-t", GPT2),
        "info": partial(tokenloom, "info", corpus),
        "plan": partial(tokenloom, "plan", corpus, "-o", plan, "--seq-len", 16, "--batch-size", 2),
        "show": partial(tokenloom, "show", plan, "--step", 1),
        "find": partial(tokenloom, "find", plan, "warp"),
        "export": partial(tokenloom, "export", corpus, "-o", folder / "tiny.jsonl", "--overwrite"),
        "edit": partial(fresh, folder / "edited", "edit", corpus, "--drop", 1),
    }
    heading("On 50 lines", "Time")
    for name, timing in in_turn(jobs, repeats + 2).items():
        row(name, f"{timing.seconds:.2f} s")


def over_http(data: Path) -> None:
    words = " ".join(texts_of(data, "prose", 1)).split()
    command = [sys.executable, "-m", "tokenloom", "serve", "--model", MODELS["classifier"], "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        connection = http.client.HTTPConnection(server.stdout.readline().split("//")[1].strip())

        def ask(path: str, body: bytes) -> None:
            connection.request("POST", path, body, {"Content-Type": "text/plain"})
            response = connection.getresponse()
            assert response.status == 200
            response.read()

        heading("A request to `serve`", "Time")
        for path, lines, repeats in (("/ping", 0, 200), ("/invocations", 1, 50), ("/invocations", 200, 3)):
            body = "".join(" ".join(words[10 * line :][:10]) + "\n" for line in range(lines)).encode()
            seconds = statistics.median(timed(partial(ask, path, body)) for _ in range(repeats))
            row(f"{lines} line(s) of ten words" if lines else path, f"{seconds * 1e3:,.1f} ms")
        server.terminate()


def main() -> None:
    options = arguments(__doc__, ["start", "build", "commands", "http"])
    with tempfile.TemporaryDirectory(dir=options.data) as name:
        root = Path(name).absolute()
        if "start" in options.only:
            start_up(root, options.repeats)
        if "http" in options.only:
            over_http(options.data)
        if not {"build", "commands"} & set(options.only):
            return
        for size, folder in zip(SIZES, folders := [root / str(size) for size in SIZES], strict=True):
            folder.mkdir()
            call(prepare, options.data.absolute(), folder, size)
        heading("`build` of", "A tenth", "The whole")
        for shape, source in islice(SHAPES.items(), None if "build" in options.only else 2):
            jobs = [partial(fresh, at / f"{source}.corpus", "build", at / source, "-t", GPT2) for at in folders]
            report(shape, jobs, options.repeats)
        for shape, source in islice(SHAPES.items(), 2 * ("commands" in options.only)):
            heading(f"On {shape}", "A tenth", "The whole")
            small, large = (commands(folder, source) for folder in folders)
            for command in small:
                report(command, [small[command], large[command]], options.repeats)


if __name__ == "__main__":
    main()
