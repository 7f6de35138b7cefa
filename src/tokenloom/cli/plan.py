"""`tokenloom plan`."""

from typing import Annotated, Any, Literal

import typer

from tokenloom.cli.inspect import TokenizerOption
from tokenloom.cli.terminal import JsonFlag, near, option, place, print_columns, print_json, say
from tokenloom.errors import TokenloomError

_REPLAY = "Replaying a Megatron or GPT-NeoX run"


def plan(
    context: typer.Context,
    corpora: Annotated[list[str], typer.Argument(help="Corpus folders or .bin/.idx prefixes. Several make a blend.")],
    out: Annotated[str, typer.Option("--out", "-o", help="The run file to write.")],
    seq_len: Annotated[int, option("Rows", "Tokens in a row.")],
    batch_size: Annotated[int, option("Rows", "Rows in a step, over all devices.")],
    layout: Annotated[
        Literal["concat", "pack", "pad", "windows"] | None,
        option("Rows", "concat, pack, pad or windows.", metavar="NAME", show_default="concat; pack for examples"),
    ] = None,
    isolate: Annotated[
        bool, option("Rows", "Under concat, stop attention and loss at documents.", "--isolate")
    ] = False,
    overlap: Annotated[int, option("Rows", "Tokens that neighbouring windows share.")] = 0,
    too_long: Annotated[
        Literal["drop", "cut-start", "cut-end"],
        option("Rows", "For a long example: drop, cut-start or cut-end.", metavar="NAME"),
    ] = "drop",
    pad_id: Annotated[int | None, option("Rows", "The id that pads rows.", show_default="the tokenizer's")] = None,
    steps: Annotated[int | None, option("Order", "Steps in the run.", show_default="one epoch")] = None,
    seed: Annotated[int, option("Order", "Decides the shuffle.")] = 1234,
    order: Annotated[
        Literal["shuffle", "sequential", "megatron", "neox"],
        option("Order", "shuffle, sequential, megatron or neox.", metavar="NAME"),
    ] = "shuffle",
    weights: Annotated[
        str | None, option("Order", "Each corpus's share of the rows, such as 70,30.", show_default="its size")
    ] = None,
    split: Annotated[str | None, option("Order", "Shares for train, validation and test, such as 98,1,1.")] = None,
    part: Annotated[str, option("Order", "train, validation or test.")] = "train",
    packing: Annotated[str, option(_REPLAY, "GPT-NeoX's pack_impl.")] = "packed",
    allow_chopped: Annotated[bool, option(_REPLAY, "GPT-NeoX's allow_chopped.")] = True,
    round_size: Annotated[int | None, option(_REPLAY, "GPT-NeoX's micro-batch size × data-parallel size.")] = None,
    labels: Annotated[list[str] | None, option(_REPLAY, "GPT-NeoX's label file, for each corpus.")] = None,
    extra_token: Annotated[bool, option(_REPLAY, "Megatron's add_extra_token_to_sequence.")] = True,
    index_files: Annotated[list[str] | None, option(_REPLAY, "The run's cached .npy files, or their folder.")] = None,
    tokenizer: TokenizerOption = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file of a different run.")] = False,
    json: JsonFlag = False,
) -> None:
    """Fix a run's layout, order and batches, and save them with the corpora pinned by content."""
    from tokenloom.run.report import describe
    from tokenloom.run.run import Run

    # The keywords of `Run` are these flags.
    options: dict[str, Any] = {
        name: value for name, value in context.params.items() if name not in ("out", "overwrite", "json")
    }
    options.update(weights=_numbers(weights), labels=labels or None, index_files=index_files or None)
    run = Run(**options)
    run.save(out, overwrite=overwrite)
    if json:
        print_json(describe(run, listed=None))
    else:
        _print_plan(out, run.report())


def _numbers(weights: str | None) -> Any:
    try:
        return weights and [float(weight) for weight in weights.split(",")]
    except ValueError:
        raise TokenloomError(f"The weights are {weights!r}. Give numbers with commas between, such as 70,30.") from None


def _print_plan(out: str, report: dict[str, Any]) -> None:
    say(
        f"Planned {out}: "
        + "{steps:,} steps of {batch_size:,} rows of {seq_len:,} tokens; {layout}, {order}".format(**report)
    )
    print_columns(
        (
            near(member["path"]),
            "{documents:,} documents, {tokens:,} tokens".format(**member),
            f"{member['samples']:,} rows"
            + (f" = {member['epochs']:,.3f} epochs" if member["epochs"] is not None else ""),
            f"{member['fill']:.2%} full" if "fill" in member else "",
        )
        for member in report["corpora"]
    )
    if report["empty_rows"]:
        say(f"The last step ends with {report['empty_rows']:,} empty row(s).")
    for member in report["corpora"]:
        if member["tokens_in_other_parts"]:
            say("{path}: {tokens_in_other_parts:,} tokens are in the split's other parts.".format(**member))
        if (long := member.get("too_long")) and long["tokens_left_out"]:
            say(
                member["path"]
                + ": {dropped:,} example(s) dropped and {cut:,} cut, leaving out {tokens_left_out:,} tokens.".format(
                    **long
                )
            )
            say(
                "A length of {length_for_99_percent:,} keeps 99% whole, and {length_for_all:,} all. "
                "See --too-long; --json lists each.".format(**long)
            )
            print_columns(
                (fate, f"{example['tokens']:,} tokens", place(example))
                for fate in ("dropped", "cut")
                for example in long[f"{fate}_examples"]
            )
    for note in report["notes"]:
        say(f"Note: {note}")
