"""CSV for people, in which text stays text."""

import csv
import json
import re
from collections.abc import Iterable
from types import SimpleNamespace

# A spreadsheet would run such a cell as a formula. A plain negative number is harmless.
_FORMULA = re.compile(r"(?![-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\Z)([\t\r]|\s*[-+=@＝＋－＠])")
_RETURNER = SimpleNamespace(write=str)


def _cell(value: object) -> object:
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def csv_line(cells: Iterable[object], *, guard: bool = True) -> str:
    """One row, ended by LF. Lists and dicts become JSON. Unless a program is to read it, `guard` disarms formulas."""
    # The writer quotes only the line breaks that its own terminator holds, and returns what `write` does.
    line: str = csv.writer(_RETURNER, lineterminator="\r\n").writerow(map(_cell, cells) if guard else cells)
    return line[:-2] + "\n"
