"""Turn what the user named into a list of files."""

import glob
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tokenloom.errors import InputError, TokenloomError
from tokenloom.records.streams import COMPRESSED_SUFFIXES

STDIN = "-"
FORMATS_BY_SUFFIX = {
    **dict.fromkeys((".jsonl", ".ndjson", ".jsonlines"), "jsonl"),
    ".json": "json",
    ".csv": "csv",
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".txt", ".text"), "text"),
}
FORMATS = tuple(dict.fromkeys(FORMATS_BY_SUFFIX.values()))


def format_of(path: str) -> str | None:
    stem, suffix = os.path.splitext(path.lower())
    return format_of(stem) if suffix in COMPRESSED_SUFFIXES else FORMATS_BY_SUFFIX.get(suffix)


def is_pipe(path: str) -> bool:
    return path == STDIN or not stat.S_ISREG(Path(path).stat().st_mode)


def names_in(source: Any) -> list[str] | None:
    """The paths and globs that `source` stands for, or None if it holds the records themselves."""
    if isinstance(source, str | os.PathLike):
        return [os.fspath(source)]
    if not isinstance(source, list | tuple | set) or not source:
        return None
    source = sorted(source, key=str) if isinstance(source, set) else source
    if all(isinstance(item, os.PathLike) for item in source):
        return [os.fspath(item) for item in source]
    head = source[:200]
    if not all(isinstance(item, str | os.PathLike) for item in head):
        return None
    named = [not isinstance(item, str) or _looks_like_path(item) for item in head]
    if all(named):
        return [os.fspath(item) for item in source]
    if 2 * sum(named) >= len(named) or (named[0] and os.path.isfile(head[0])):
        raise TokenloomError(
            f"The list could be paths or texts: {head[named.index(True)]!r} looks like a path, and "
            f"{head[named.index(False)][:80]!r} is none. Pass paths as pathlib.Path, or texts as iter(texts)."
        )
    return None


def _looks_like_path(item: str) -> bool:
    if "\n" in item or "\0" in item or not 0 < len(item) < 1024 or item in (".", ".."):
        return False
    is_word, in_folder = not any(map(str.isspace, item)), "/" in item and "://" not in item
    is_pattern = is_word and in_folder and ("*" in item or item.endswith("/"))
    return os.path.lexists(item) or is_pattern or ((is_word or in_folder) and format_of(item) is not None)


def find_files(names: list[str], *, any_suffix: bool, is_output: Callable[[str], bool], notes: list[str]) -> list[str]:
    """Absolute paths, in the order named. A folder's or a glob's files are sorted."""
    files: list[str] = []
    unknown: list[str] = []
    for name in names:
        if name == STDIN:
            files.append(STDIN)
            continue
        path = os.path.expanduser(name)
        matches = [path] if os.path.exists(path) else sorted(glob.glob(path, recursive=True))
        found = []
        for match in map(os.path.abspath, matches):
            if not os.path.isdir(match):
                found.append(match)
                continue
            for file in _walk(match, {os.path.realpath(match)}):
                (found if any_suffix or format_of(file) else unknown).append(file)
        found = [file for file in found if not is_output(file)]
        if not matches:
            raise InputError(name, None, "there is no such file or folder", "Check the path or the pattern.")
        if not found:
            remedy = f"Name the files, or pass --format or --per-file. Known endings: {' '.join(FORMATS_BY_SUFFIX)}."
            raise InputError(name, None, "no data files were found here", remedy)
        files += found
    distinct = list(dict.fromkeys(files))
    if len(distinct) < len(files):
        notes.append(f"{len(files) - len(distinct)} file(s) were named more than once, and read once")
    if unknown := [file for file in dict.fromkeys(unknown) if not is_output(file)]:
        notes.append(f"{len(unknown)} file(s) of no known format were left out, such as {unknown[0]}")
    return distinct


def _walk(folder: str, above: set[str]) -> Iterator[str]:
    """Files in name order, through links, but not hidden ones such as `.git` or Spark's `_SUCCESS`."""
    entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    ignored = {"_SUCCESS", "__MACOSX", "__pycache__", "dataset_dict.json"}
    if any(entry.name.endswith(".arrow") for entry in entries):  # a saved Hugging Face dataset
        ignored |= {"dataset_info.json", "state.json"}
    for entry in entries:
        if entry.name.startswith(".") or entry.name in ignored:
            continue
        if not entry.is_dir():
            yield entry.path
        elif (real := os.path.realpath(entry.path)) not in above:
            yield from _walk(entry.path, above | {real})
