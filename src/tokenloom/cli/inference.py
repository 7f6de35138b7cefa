"""`tokenloom transform` and `tokenloom serve`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated, Any, Literal

import typer

from tokenloom.cli import reading
from tokenloom.cli.running import Executor, RayAddress
from tokenloom.cli.terminal import JsonFlag, option, print_json, print_notes, progress_bar, say

_MODEL, _WINDOWS, _RUNNING, _OUTPUT = "Model", "Long texts", "Running", "Output"
_MODEL_HELP = "A hub name, a folder or a model.tar.gz."

Handler = Annotated[str | None, option(_MODEL, "A script with model_fn, input_fn, predict_fn or output_fn.")]
Task = Annotated[
    Literal["classify", "embed"] | None, option(_MODEL, "What to compute.", show_default="what the model is for")
]
AllScores = Annotated[bool, option(_MODEL, "Give every label's score too.", "--all-scores")]
ParseSpecial = Annotated[bool, option(_MODEL, "A special token typed in a text becomes that token.", "--parse-special")]
Trust = Annotated[bool, option(_MODEL, "Run the model's own Python code.", "--trust-remote-code")]
Length = Annotated[int | None, option(_WINDOWS, "Tokens in a window.", show_default="the model's most")]
Overlap = Annotated[int, option(_WINDOWS, "Tokens that neighbouring windows share.")]
Truncate = Annotated[bool, option(_WINDOWS, "Read only each text's first window.", "--truncate")]
Fold = Annotated[Literal["mean", "max"], option(_WINDOWS, "How the windows' results become one.")]
Device = Annotated[str, option(_RUNNING, "cpu, cuda or cuda:N.")]
Dtype = Annotated[str, option(_RUNNING, "float32, bfloat16 or float16.")]
Engine = Annotated[Literal["auto", "torch"], option(_RUNNING, "On a CPU, auto takes ONNX Runtime where it is exact.")]
BatchTokens = Annotated[int | None, option(_RUNNING, "Tokens in a batch.", show_default="by engine")]
Workers = Annotated[int | None, option(_RUNNING, "Batches at once, or tasks under Ray.", show_default="all cores")]


def transform(
    context: typer.Context,
    inputs: Annotated[list[str], typer.Argument(help="Files, folders or globs.")],
    model: Annotated[str, typer.Option("--model", "-m", help=_MODEL_HELP)],
    out: Annotated[str, typer.Option("--out", "-o", help="The folder for the .out files.")],
    text: reading.Text = None,
    format: reading.Format = None,
    per_file: reading.PerFile = False,
    no_header: reading.NoHeader = False,
    delimiter: reading.Delimiter = None,
    no_quotes: reading.NoQuotes = False,
    sheet: reading.Sheet = None,
    encoding: reading.Encoding = None,
    on_error: reading.OnError = "stop",
    output_format: Annotated[Literal["jsonl", "csv"], option(_OUTPUT, "The form of the .out files.")] = "jsonl",
    join: Annotated[bool, option(_OUTPUT, "Write each record's own columns before its result.", "--join")] = False,
    keep: Annotated[str, option(_OUTPUT, "Write only these columns, such as id,url.")] = "",
    overwrite: Annotated[bool, option(_OUTPUT, "Replace the results of a different job.", "--overwrite")] = False,
    handler: Handler = None,
    content_type: Annotated[str, option(_MODEL, "A handler's body: text/csv or application/jsonlines.")] = "text/csv",
    task: Task = None,
    all_scores: AllScores = False,
    parse_special: ParseSpecial = False,
    trust_remote_code: Trust = False,
    length: Length = None,
    overlap: Overlap = 0,
    truncate: Truncate = False,
    fold: Fold = "mean",
    device: Device = "cpu",
    dtype: Dtype = "float32",
    engine: Engine = "auto",
    batch_tokens: BatchTokens = None,
    workers: Workers = None,
    executor: Executor = "local",
    ray_address: RayAddress = None,
    json: JsonFlag = False,
) -> None:
    """Run a model over files, and write one result for every record. The same command skips finished files."""
    from tokenloom.inference import transformer

    options: dict[str, Any] = {name: value for name, value in context.params.items() if name != "json"}
    options["inputs"] = list(map(reading.as_path, inputs))
    # Handlers print freely, and under --json the output must hold the report alone.
    with redirect_stdout(sys.stderr if json else sys.stdout), progress_bar("Transforming") as progress:
        report = transformer.transform(**options, progress=progress)
    if json:
        print_json(report)
        return
    files = report["files"]
    place = files[0]["output"] if len(files) == 1 else f"{len(files):,} files in {out}"
    records, errors = report["records"], report["errors"]
    say(f"{records:,} records = {records - errors:,} results + {errors:,} error lines, in {place}")
    if skipped := sum(file["skipped"] for file in files):
        say(f"{skipped:,} file(s) were already finished, and were skipped.")
    print_notes(report["notes"])


def serve(
    context: typer.Context,
    model: Annotated[str | None, typer.Option("--model", "-m", help=_MODEL_HELP, show_default="/opt/ml/model")] = None,
    host: Annotated[str, typer.Option(help="The address to listen on. A container needs 0.0.0.0.")] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(help="0 picks a free one.", show_default="8080")] = None,
    max_payload: Annotated[int | None, typer.Option(help="A body's most MB, or 0 for any.", show_default="6")] = None,
    text: Annotated[str | None, typer.Option(help="The JSON field, or the CSV column from 1, with the text.")] = None,
    handler: Handler = None,
    task: Task = None,
    all_scores: AllScores = False,
    parse_special: ParseSpecial = False,
    trust_remote_code: Trust = False,
    length: Length = None,
    overlap: Overlap = 0,
    truncate: Truncate = False,
    fold: Fold = "mean",
    device: Device = "cpu",
    dtype: Dtype = "float32",
    engine: Engine = "auto",
    batch_tokens: BatchTokens = None,
    workers: Workers = None,
) -> None:
    """Serve a model behind SageMaker's container contract: /ping, /execution-parameters and /invocations."""
    from tokenloom.inference.contract import server

    def announce(url: str) -> None:
        say(f"Serving at {url}")
        sys.stdout.flush()

    server.serve(**context.params, on_ready=announce)
