"""Read a trainer's log: a table of steps and losses, or a transformers `trainer_state.json`."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tokenloom import utf8
from tokenloom.errors import InputError, check_choice
from tokenloom.ragged import Array
from tokenloom.records.records import WHOLE_RECORD, Context, Field, ReadOptions, Records, field_names
from tokenloom.records.whole import read_whole

# In order of preference: beside a global step, Weights & Biases' own step counts calls to its logger.
_STEPS = ("train/global_step", "global_step", "global step", "step", "steps", "iteration", "iter", "_step")
# Patterns, in order of preference. TensorBoard calls its one series "Value", and W&B starts with the run's name.
_LOSSES = (r"loss", r"(train|training|lm)[ _/.](lm[ _])?loss|loss[ _/.]train", r"(.* - )?(.*[/.])?loss", r"value")
_HELD_OUT = re.compile(r"(?<![a-z])(eval|val|valid|validation|test)[ _/.]")
_NAMING_RECORDS = 1000
_FORMATS = "Give UTF-8 CSV or JSON Lines with a step and a loss, or a trainer_state.json."


@dataclass(frozen=True, eq=False)
class Losses:
    """`steps` rise, and count from 1. A loss may be NaN or infinite."""

    name: str
    steps: Array
    values: Array
    notes: list[str]


class _Log(NamedTuple):
    name: str
    steps: list[str]
    losses: list[str]
    lines: Sequence[int | None]

    def take(self, rows: list[int]) -> "_Log":
        steps, losses = [self.steps[row] for row in rows], [self.losses[row] for row in rows]
        return _Log(self.name, steps, losses, [self.lines[row] for row in rows])


def read_losses(
    path: Path, *, step_field: str | None = None, loss_field: str | None = None, first_step: int | None = None
) -> Losses:
    """`first_step` is the number that the trainer gives its first batch. It is needed if that may be 0."""
    if first_step is not None:
        check_choice("first_step", first_step, (0, 1))
    if not path.is_file():
        raise InputError(str(path), None, "there is no such file", _FORMATS)
    whole = _read_log(path, step_field, loss_field)
    log = whole.take([row for row, loss in enumerate(whole.losses) if loss.strip()])
    if not log.losses:
        raise InputError(str(path), None, f"no record has a value for {log.name!r}", "Check --loss-field.")
    steps, values, notes = _steps(path, log), _values(path, log), []
    if first_step is None:
        _check_counts_from_1(path, log, steps)
    steps, last = np.unique(steps[::-1] + (first_step == 0), return_index=True)
    if not steps[-1]:
        raise InputError(str(path), None, "the log has only a step 0", "Wait for more, or pass --first-step 0.")
    if repeats := len(values) - len(steps):
        notes.append(f"{repeats:,} record(s) repeat a step, as after a restart. The last of each is shown.")
    if lacking := set(whole.steps) - {"", *log.steps}:
        first = next(step for step in whole.steps if step in lacking)
        notes.append(
            f"{len(lacking):,} step(s) have a record but no loss, such as {first}: an evaluation, or a lost NaN."
        )
    return Losses(log.name, steps[steps > 0], values[::-1][last][steps > 0], notes)


def _blocks(path: Path, *fields: Field) -> Iterator[Records]:
    try:
        yield from (records for records, _ in read_whole(Context(str(path), 0, ReadOptions(fields), [])))
    except InputError as error:  # its remedy names flags of `build`
        raise InputError(error.path, error.line, error.cause, _FORMATS) from None


def _optional(name: str) -> Field:
    return Field(name, text=False, required=False, flag=None)


def _first_records(path: Path, steps: Sequence[str]) -> list[Any]:
    """A table's header is found by a name in it, so each name for a step is tried."""
    errors = []
    for step in steps:
        try:
            texts = (utf8.to_strings(block.columns[1].texts) for block in _blocks(path, _optional(step), WHOLE_RECORD))
            return [json.loads(text or "null") for text in islice(chain.from_iterable(texts), _NAMING_RECORDS)]
        except InputError as error:
            errors.append(error)
    if others := [failure for failure in errors if not failure.cause.startswith("there is no field")]:
        raise others[0]
    cause = "there is no column of steps; " + errors[0].cause.partition("; ")[2]
    raise InputError(str(path), errors[0].line, cause, "Name it with --step-field.")


def _read_log(path: Path, step_field: str | None, loss_field: str | None) -> _Log:
    records = _first_records(path, [step_field] if step_field else _STEPS)
    match records:
        case [{"log_history": [*entries]}]:
            records = history = [entry for entry in entries if isinstance(entry, dict)]
        case _:
            history = []
    if not (names := list(dict.fromkeys(chain.from_iterable(map(field_names, records))))):
        raise InputError(str(path), None, "there are no records", _FORMATS)
    step = _choose(path, names, "step", step_field, list(map(re.escape, _STEPS)))
    loss = _choose(path, names, "loss", loss_field, _LOSSES)
    if history:
        columns = (["" if entry.get(name) is None else str(entry[name]) for entry in history] for name in (step, loss))
        return _Log(loss, next(columns), next(columns), [None] * len(history))
    whole = Records.concat(list(_blocks(path, _optional(step), _optional(loss))))
    steps, losses = (utf8.to_strings(column.texts) for column in whole.columns)
    return _Log(loss, steps, losses, whole.places["line"].tolist())


def _choose(path: Path, names: list[str], role: str, given: str | None, patterns: Sequence[str]) -> str:
    usable = [name for name in names if given or not _HELD_OUT.search(name.lower().rpartition(" - ")[2])]
    cause = f"there is no field {given or role!r}; the fields are: {', '.join(map(repr, names[:30]))}"
    for pattern in [re.escape(given)] if given else patterns:
        found = [name for name in usable if re.fullmatch(pattern, name.strip(), re.IGNORECASE)]
        if len(found) == 1:
            return found[0]
        if found:
            cause = f"the {role} could be {' or '.join(map(repr, found))}"
            break
    raise InputError(str(path), None, cause, f"Name one with --{role}-field.")


def _numbers(path: Path, log: _Log, texts: list[str], role: str) -> Array:
    try:
        return np.array(texts, np.float64)
    except ValueError:
        row = next(row for row, text in enumerate(texts) if not _is_number(text))
        raise _bad_value(path, log, row, role, "a number") from None


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _bad_value(path: Path, log: _Log, row: int, role: str, wanted: str) -> InputError:
    text = (log.steps if role == "step" else log.losses)[row]
    cause = f"the {role} is {text[:40]!r}, which is not {wanted}"
    return InputError(str(path), log.lines[row], cause, f"Fix the record, or name another field with --{role}-field.")


def _steps(path: Path, log: _Log) -> Array:
    plain = log.steps
    if not all(map(str.isdigit, plain)):
        for row, text in enumerate(plain):
            if re.fullmatch(r"\s*\d{1,3}\.\d{3}\s*", text):  # one, or a thousand?
                raise _bad_value(path, log, row, "step", "plain digits")
        plain = [re.sub(r"(?<=\d)[,'’\s](?=\d{3}\b)", "", text) for text in plain]
    steps = _numbers(path, log, plain, "step")
    if len(wrong := np.flatnonzero(~((steps >= 0) & (steps < 2**53) & (steps == np.floor(steps))))):
        raise _bad_value(path, log, int(wrong[0]), "step", "a whole number from 0")
    return steps.astype(np.int64)


def _check_counts_from_1(path: Path, log: _Log, steps: Array) -> None:
    """A wrong guess would open the batch beside each spike's own."""
    remedy = "Pass --first-step 0 if the trainer calls its first batch step 0, and otherwise --first-step 1."
    if not steps.all():
        raise InputError(str(path), log.lines[int(steps.argmin())], "the log has a step 0", remedy)
    if len(set(steps[:100])) > 2 and np.gcd.reduce(steps + 1) >= 5:  # as Lightning logs them
        firsts = ", ".join(map(str, np.unique(steps)[:3]))
        raise InputError(str(path), None, f"the steps {firsts}, … seem to count from 0", remedy)


def _values(path: Path, log: _Log) -> Array:
    # Where no value has a point, a spreadsheet's comma stands for it.
    has_points = any("." in text for text in log.losses)
    return _numbers(path, log, log.losses if has_points else [text.replace(",", ".") for text in log.losses], "loss")
