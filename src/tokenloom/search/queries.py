"""A test set's texts, and where each came from."""

import re
import warnings
from typing import Any

from tokenloom import utf8
from tokenloom.corpus.sources import Source
from tokenloom.errors import InputError
from tokenloom.records.inputs import find_files, names_in
from tokenloom.records.reader import read_source
from tokenloom.records.records import Context, Field, ReadOptions
from tokenloom.records.whole import read_whole

_REMEDY = "Give UTF-8 text, CSV, JSON Lines or Parquet with no broken record, and name the field with --text."


def read_queries(queries: Any, field: str | None) -> tuple[list[str], list[Source]]:
    options, names, notes = ReadOptions((Field(field or "text"),), field is not None), names_in(queries), list[str]()
    texts, sources = [], []
    try:
        paths = find_files(names, any_suffix=False, is_output=lambda _: False, notes=notes) if names else ["<queries>"]
        for path in paths:
            context = Context(path, 0, options, [])
            for records, _ in read_whole(context, None if names else read_source(context, queries)):
                texts += utf8.to_strings(records.columns[0].texts)
                sources += [Source(path, line, item or None) for _, line, item in records.places.tolist()]
    except InputError as error:
        if re.search("--(?!text)", error.remedy):  # a flag that only `build` has
            raise InputError(error.path, error.line, error.cause, _REMEDY) from None
        raise
    for note in notes:  # a file that was left out would pass for clean
        warnings.warn(note, stacklevel=3)
    return texts, sources
