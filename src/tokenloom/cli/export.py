"""`tokenloom export`."""

from typing import Annotated, Literal

import typer

from tokenloom.cli.inspect import TokenizerOption
from tokenloom.cli.terminal import JsonFlag, option, print_json, print_notes, progress_bar, say

_PART, _TABLES = "Choosing a part", "JSON Lines, CSV and Parquet"


def export(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help="A corpus folder, a .bin/.idx prefix or a run file.")],
    out: Annotated[str, typer.Option("--out", "-o", help="A .jsonl, .csv, .parquet, .npy, .npz, .bin or .h5 file.")],
    format: Annotated[
        Literal["jsonl", "csv", "parquet", "npy", "npz", "megatron", "hdf5"] | None,
        typer.Option(help="jsonl, csv, parquet, npy, npz, megatron or hdf5.", metavar="NAME", show_default="by suffix"),
    ] = None,
    documents: Annotated[str | None, option(_PART, "Of a corpus, from 0, such as 3,10-20.")] = None,
    steps: Annotated[str | None, option(_PART, "Of a run, from 1.", "--steps", "--step")] = None,
    samples: Annotated[str | None, option(_PART, "Of a run, from 0.", "--samples", "--sample")] = None,
    content: Annotated[
        Literal["text", "ids", "both"] | None,
        option(_TABLES, "What a record holds.", show_default="text; ids for Parquet"),
    ] = None,
    sources: Annotated[bool, option(_TABLES, "Say where each record came from.")] = True,
    raw_csv: Annotated[
        bool, option(_TABLES, "Put no ' before text that a spreadsheet would run as a formula.", "--raw-csv")
    ] = False,
    tokenizer: TokenizerOption = None,
    workers: Annotated[
        int | None, typer.Option(help="Threads that gather and decode.", show_default="all cores")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a file that exists.")] = False,
    json: JsonFlag = False,
) -> None:
    """Write a corpus, a run, or some of its steps as text or ids, in another tool's format."""
    from tokenloom.exporting import exporter

    # The keywords of `exporter.export` are these flags.
    options = {name: value for name, value in context.params.items() if name != "json"}
    with progress_bar("Exporting", counts_bytes=False) as progress:
        report = exporter.export(**options, progress=progress)
    if json:
        print_json(report)
        return
    noun = "documents" if "documents" in report else "samples"
    say(f"Exported {report[noun]:,} {noun} to {', '.join(report['files'])}")
    print_notes(report["notes"])
