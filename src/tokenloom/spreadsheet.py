"""CSV for people, in which text stays text."""

import csv
import io
import json
import re
from collections.abc import Iterable

# A spreadsheet would run such a cell as a formula. A plain negative number is harmless.
_FORMULA = re.compile(r"(?![-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\Z)([\t\r]|\s*[-+=@＝＋－＠])")


def _cell(value: object) -> object:
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def csv_line(cells: Iterable[object], *, guard: bool = True) -> str:
    """One row, ended by LF. Lists and dicts become JSON. Unless a program is to read it, `guard` disarms formulas."""
    line = io.StringIO()
    # The writer quotes only the line breaks that its own terminator holds.
    csv.writer(line, lineterminator="\r\n").writerow(map(_cell, cells) if guard else cells)
    return line.getvalue()[:-2] + "\n"
