"""`tokenloom edit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tokenloom.cli.inspect import TokenizerOption
from tokenloom.cli.terminal import JsonFlag, option, place, print_json, say
from tokenloom.errors import InputError, TokenloomError

if TYPE_CHECKING:
    from tokenloom.editing.editor import Edited

_DOCUMENTS = "Changing documents"
_SAMPLES = "Injecting into a run"
_RANGES = 20


def edit(
    source: Annotated[str, typer.Argument(help="A corpus folder, a .bin/.idx prefix or a run file.")],
    out: Annotated[str | None, typer.Option("--out", "-o", help="The new folder, prefix or run file.")] = None,
    drop: Annotated[list[str] | None, option(_DOCUMENTS, "Leave these out.", metavar="WHICH")] = None,
    replace: Annotated[list[str] | None, option(_DOCUMENTS, "Give these new text.", metavar="WHICH")] = None,
    texts: Annotated[
        list[str] | None,
        option(_DOCUMENTS, "For each --replace: the text, or an example's JSON record.", "--with", metavar="TEXT"),
    ] = None,
    redact: Annotated[
        list[str] | None, option(_DOCUMENTS, "Hide each hit, or all of a document's text.", metavar="WHICH")
    ] = None,
    mark: Annotated[str, option(_DOCUMENTS, "What stands in the place of hidden text.")] = "[REDACTED]",
    corpus: Annotated[int | None, option(_DOCUMENTS, "Which corpus of a blend the numbers are in, from 0.")] = None,
    inject: Annotated[str | None, option(_SAMPLES, "Text to write over each --step or --sample.")] = None,
    step: Annotated[list[int] | None, option(_SAMPLES, "A step, from 1.")] = None,
    row: Annotated[int, option(_SAMPLES, "The row of that step, from 0.")] = 0,
    sample: Annotated[list[int] | None, option(_SAMPLES, "A sample, from 0.")] = None,
    column: Annotated[int, option(_SAMPLES, "Where in the row the text starts.")] = 0,
    ends: Annotated[bool, option(_SAMPLES, "Give the text a document's start and end tokens.")] = True,
    injections: Annotated[
        Path | None, option(_SAMPLES, "JSON Lines of text, and step or sample; perhaps row, column and ends.")
    ] = None,
    tokenizer: TokenizerOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would change, and write nothing.")] = False,
    shown: Annotated[int, typer.Option(help="How many changes to show before and after.")] = 10,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace another corpus or run at --out.")] = False,
    json: JsonFlag = False,
) -> None:
    """Drop, replace or redact documents, or inject text at a step. The result is a new corpus or run.

    WHICH is numbers such as 3,10-20, or FILE:LINE, or find:PHRASE, or @FILE with one of those on each line.
    """
    from tokenloom.editing import editor

    if len(replace or ()) != len(texts or ()):
        raise TokenloomError("Give one --with for each --replace.")
    places = [{"step": number} for number in step or ()] + [{"sample": number} for number in sample or ()]
    if (inject is None) == bool(places):
        raise TokenloomError("--inject needs a --step or a --sample, and they need --inject.")
    wanted = [{"text": inject, "row": row, "column": column, "ends": ends, **where} for where in places]
    edited = editor.edit(
        source,
        out,
        drop=drop or (),
        replace=list(zip(replace or (), texts or (), strict=True)),
        redact=redact or (),
        mark=mark,
        inject=wanted + (_read_injections(injections) if injections else []),
        corpus=corpus,
        tokenizer=tokenizer,
        dry_run=dry_run,
        shown=shown,
        overwrite=overwrite,
    )
    report = _report(edited, out)
    if json:
        print_json(report)
    else:
        _print_report(report, sum(edited.counts.values()))


def _read_injections(path: Path) -> list[dict[str, Any]]:
    import msgspec

    from tokenloom.editing.selection import numbered_lines

    class Injection(msgspec.Struct, forbid_unknown_fields=True):
        text: str | list[int]
        sample: int | None = None
        step: int | None = None
        row: int = 0
        column: int = 0
        ends: bool = True

    injections = []
    for number, line in numbered_lines(path):
        try:
            injections.append(msgspec.structs.asdict(msgspec.json.decode(line, type=Injection)))
        except msgspec.DecodeError as error:
            remedy = 'Write it as {"text": "…", "step": 41}.'
            raise InputError(str(path), number, f"this is not an injection ({error})", remedy) from None
    return injections


def _report(edited: "Edited", out: str | None) -> dict[str, Any]:
    from tokenloom.corpus.numbers import as_ranges

    members = [] if edited.result is None else getattr(edited.result, "corpora", [edited.result])
    report: dict[str, Any] = {"out": out if members else None, "corpora": [str(member.path) for member in members]}
    report |= edited.counts
    for name, steps in edited.steps._asdict().items() if edited.steps else ():
        report[f"steps_{name}"] = {"count": len(steps), "ranges": as_ranges(steps)}
    return report | {"changes": edited.changes}


def _print_report(report: dict[str, Any], total: int) -> None:
    for change in report["changes"]:
        if "sample" in change:
            say("├ step {step:,}, row {row:,} (sample {sample:,}) · {change}".format(**change))
        else:
            say(f"├ {place(change['source'])} · document {change['document']:,} · {change['change']}")
        say(f"│ - {change['before']}")
        if change["after"] is not None:
            say(f"│ + {change['after']}")
    if report["changes"] and total > len(report["changes"]) and not report["injected"]:
        say(f"… and {total - len(report['changes']):,} more. --shown says how many to show.")
    if report["injected"]:
        say("{injected:,} injection(s).".format(**report))
    else:
        say("{removed:,} document(s) removed, {replaced:,} replaced and {redacted:,} redacted.".format(**report))
    for name, meaning in (("steps_seen", "held those documents"), ("steps_changed", "change")):
        if (steps := report.get(name)) and (name == "steps_changed" or not report["injected"]):
            ranges = [f"{first}" + f"-{last}" * (last > first) for first, last in steps["ranges"][:_RANGES]]
            ranges += ["…"] * (len(steps["ranges"]) > _RANGES)
            say(f"{steps['count']:,} step(s) {meaning}" + f": {', '.join(ranges)}" * bool(ranges))
    if report["out"] is None:
        say("This was a dry run, and nothing was written.")
    else:
        say(f"Wrote {report['out']}" + f", over {', '.join(report['corpora'])}" * ("steps_changed" in report))
