"""`tokenloom build`."""

import re
import time
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tokenloom.cli import reading, running
from tokenloom.cli.inspect import RECORDS, print_ledger
from tokenloom.cli.terminal import JsonFlag, option, place, print_json, print_legend, print_stretches, progress_bar, say
from tokenloom.errors import TokenloomError

if TYPE_CHECKING:
    from tokenloom.corpus.parts import PartReport

_TUNING = "Fine-tuning"
_WRITING = ("out", "workers", "executor", "ray_address", "part", "finish", "overwrite")
_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base ** (power + 1)
    for power, prefix in enumerate("kmgt")
    for suffix, base in (("", 1024), ("ib", 1024), ("b", 1000))
}


def _byte_count(size: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]*)", str(size).lower())
    if not match or match[2] not in _UNITS:
        raise typer.BadParameter(f"{size!r} is not a size. Write it as 500000, 200MB or 1GiB.")
    return int(float(match[1]) * _UNITS[match[2]])


def build(
    context: typer.Context,
    inputs: Annotated[list[str], typer.Argument(help="Files, folders, globs or addresses, or - for standard input.")],
    tokenizer: Annotated[
        str, typer.Option("--tokenizer", "-t", help="A hub name, a folder, a tokenizer.json or a vocab.txt.")
    ],
    out: Annotated[
        str | None, typer.Option("--out", "-o", help="The folder for the corpus, or an address such as s3://….")
    ] = None,
    text: reading.Text = None,
    keep: Annotated[str, option("Reading", "Fields to copy to the source map, such as id,url.")] = "",
    format: reading.Format = None,
    per_file: reading.PerFile = False,
    no_header: reading.NoHeader = False,
    delimiter: reading.Delimiter = None,
    no_quotes: reading.NoQuotes = False,
    sheet: reading.Sheet = None,
    encoding: reading.Encoding = None,
    on_error: reading.OnError = "stop",
    prompt: Annotated[
        str | None, option(_TUNING, "The prompt's field, or a template such as 'Q: {question}\\nA: '.")
    ] = None,
    completion: Annotated[str | None, option(_TUNING, "The completion's field, or a template.")] = None,
    messages: Annotated[
        str | None, option(_TUNING, "The field with a chat's messages, OpenAI or ShareGPT style.")
    ] = None,
    chat_template: Annotated[str | None, option(_TUNING, "A Jinja file.", show_default="the tokenizer's")] = None,
    loss: Annotated[
        Literal["answers", "last", "all"], option(_TUNING, "Learn every answer, the last one, or everything.")
    ] = "answers",
    preview: Annotated[
        bool, option(_TUNING, "Show the first documents with their loss, and write nothing.", "--preview")
    ] = False,
    eos: Annotated[
        str | None, option("Tokens", "The token that ends each document.", show_default="the tokenizer's")
    ] = None,
    no_eos: Annotated[bool, option("Tokens", "Add no end token.", "--no-eos")] = False,
    parse_special: Annotated[
        bool, option("Tokens", "A special token typed in a text becomes that token.", "--parse-special")
    ] = False,
    lowercase: Annotated[bool | None, option("Tokens", "Whether a vocab.txt is uncased.")] = None,
    engine: Annotated[
        Literal["auto", "words", "gigatoken", "tokenizers"],
        option("Tokens", "auto, words, gigatoken or tokenizers. All give the same ids.", metavar="NAME"),
    ] = "auto",
    workers: Annotated[
        int | None, option("Running", "Threads, or with Ray the most tasks at once.", show_default="all cores")
    ] = None,
    executor: running.Executor = "local",
    ray_address: running.RayAddress = None,
    part: Annotated[
        str | None, option("Running", "Make only share I of N, from 0, as one job of an array.", metavar="I/N")
    ] = None,
    finish: Annotated[
        bool, option("Running", "After the parts: write the manifest, or name the parts that are missing.", "--finish")
    ] = False,
    shard_size: Annotated[
        int, option("Running", "Input for each shard, as stored.", parser=_byte_count, metavar="BYTES")
    ] = "1GiB",  # type: ignore[assignment]
    overwrite: Annotated[bool, option("Running", "Replace the corpus of a different job.", "--overwrite")] = False,
    json: JsonFlag = False,
) -> None:
    """Tokenize files into a corpus. The same command resumes a build that was interrupted."""
    started = time.perf_counter()
    from tokenloom.corpus import builder
    from tokenloom.corpus.summary import summarize_build

    # The keywords of `builder.build` are these flags.
    options: dict[str, Any] = {name: value for name, value in context.params.items() if name not in ("json", "preview")}
    options["inputs"] = list(map(reading.as_path, inputs))
    for name in ("prompt", "completion"):
        if "{" in (options[name] or ""):
            options[name] = re.sub(
                r"\\([nt\\])", lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], "\\"), options[name]
            )
    if preview:
        _preview({name: value for name, value in options.items() if name not in _WRITING}, json)
        return
    if not out:
        raise TokenloomError("Name the folder for the corpus with --out, or pass --preview.")
    with progress_bar("Building") as progress:
        corpus = builder.build(**options, progress=progress)
    if part is not None:
        _print_part(corpus, round(time.perf_counter() - started, 2), json)
        return
    assert corpus.manifest
    report = summarize_build(corpus, corpus.manifest)
    report["seconds"] = round(time.perf_counter() - started, 2)
    if json:
        print_json(report)
        return
    say(f"Built {corpus.path} in {report['seconds']} s, with the {report['tokenizer']['engine']} engine.")
    print_ledger(report)


def _print_part(made: "PartReport", seconds: float, json: bool) -> None:
    from msgspec.structs import asdict

    (number, total), counts = made.part, asdict(made.counts)
    if json:
        report = {"path": str(made.path), "part": number, "parts": total, "shards": made.shards}
        print_json(report | counts | {"seconds": seconds})
        return
    say(f"Part {number}/{total} of {made.path} is done in {seconds} s: {len(made.shards):,} shard(s).")
    say(RECORDS.format(**counts))
    say("When every part is done, run the same command with --finish in place of --part.")


def _preview(options: dict[str, Any], json: bool) -> None:
    from tokenloom.corpus.preview import preview

    documents = preview(**options)
    if json:
        print_json(documents, indent=None)
        return
    print_legend()
    for document in documents:
        say(
            f"├ {place(document['source'])} · {len(document['ids']):,} tokens, {sum(document['loss_mask']):,} with loss"
        )
        print_stretches(document["stretches"])
