"""The lines of a `.out` file."""

import contextlib
import json
from collections.abc import Sequence
from typing import Any

from tokenloom.errors import TokenloomError
from tokenloom.inference.contract.bodies import to_bytes, to_json
from tokenloom.records.csv_header import matching_columns
from tokenloom.records.json import look_up
from tokenloom.spreadsheet import csv_line

OUTPUT_FORMATS = ("jsonl", "csv")
ERROR_COLUMNS = ("error", "line")


def input_columns(whole: str, text: str, text_name: str, keep: Sequence[str]) -> dict[str, Any]:
    """A record's fields, or those to keep. One that is only a text has it under `text_name`."""
    record = json.loads(whole.removeprefix("\ufeff")) if whole else None
    fields = record if isinstance(record, dict) else {text_name: text}
    if not keep:
        return fields
    kept = {}
    for name in keep:
        # A CSV's header may differ in case and spaces, as for the text's own column.
        alike = [list(fields)[index] for index in matching_columns(list(fields), name)]
        with contextlib.suppress(KeyError):
            kept[name] = look_up(fields, alike[0] if alike else name)
    return kept


def _apart(name: str, *taken: Any) -> str:
    """The name for an input's column that a result's would hide, such as a true `label`."""
    while any(name in names for names in taken):
        name = f"input_{name}"
    return name


def _joined(inputs: dict[str, Any], result: dict[str, Any]) -> dict[str, Any]:
    if not inputs:
        return result
    return {_apart(name, result, inputs) if name in result else name: value for name, value in inputs.items()} | result


class JsonRows:
    def header(self) -> bytes:
        return b""

    def line(self, inputs: dict[str, Any], result: dict[str, Any]) -> bytes:
        return to_bytes(to_json(_joined(inputs, result)) + "\n")


class CsvRows:
    """`example` is any result. Error lines leave its columns empty, and have two of their own."""

    def __init__(self, input_names: Sequence[str], example: dict[str, Any], has_errors: bool) -> None:
        self._inputs = dict.fromkeys(input_names)
        self._results = dict.fromkeys([*_flat(example), *ERROR_COLUMNS * has_errors])

    def header(self) -> bytes:
        return to_bytes(csv_line(_joined(self._inputs, self._results)))

    def line(self, inputs: dict[str, Any], result: dict[str, Any]) -> bytes:
        cells = self._results | _flat(result)
        if len(cells) > len(self._results):
            raise TokenloomError(
                f"A result has the field {list(cells)[-1]!r}, which the first one lacked. "
                "Return the same fields for every record, or write JSON Lines."
            )
        return to_bytes(csv_line([*(self._inputs | inputs).values(), *cells.values()]))


def _flat(result: dict[str, Any]) -> dict[str, Any]:
    """A column for each item of a dict, such as each label's score."""
    return {
        name: cell
        for key, value in result.items()
        for name, cell in (((f"{key}.{k}", v) for k, v in value.items()) if isinstance(value, dict) else [(key, value)])
    }
