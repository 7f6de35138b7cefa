"""Check a build's options, and put each in one canonical form."""

import codecs
from collections.abc import Sequence

from tokenloom.corpus import sources
from tokenloom.errors import TokenloomError
from tokenloom.tokenizer.tokenizer import Tokenizer


def end_token(tokenizer: Tokenizer, eos: str | None, no_eos: bool) -> int | None:
    if no_eos and eos is not None:
        raise TokenloomError("--eos and --no-eos contradict each other. Pass one of them.")
    if no_eos:
        return None
    end = tokenizer.eos_id if eos is None else tokenizer.token_id(str(eos))
    if end is None:
        raise TokenloomError(
            f"{tokenizer.name} does not say which token ends a document. Pass --eos TOKEN or --no-eos."
        )
    return end


def kept_names(keep: Sequence[str] | str) -> list[str]:
    names = [name.strip() for name in keep.split(",") if name.strip()] if isinstance(keep, str) else list(keep or ())
    if taken := [name for name in names if name in sources.COLUMNS]:
        raise TokenloomError(f"The source map has its own column {taken[0]!r}. Rename that field to keep it.")
    return list(dict.fromkeys(names))


def checked_delimiter(delimiter: str | None) -> str | None:
    delimiter = "\t" if delimiter in ("\\t", "tab") else delimiter
    if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n\0'):
        raise TokenloomError(f"The delimiter is {delimiter!r}. Give one ASCII character, or `tab`.")
    return delimiter


def checked_encoding(encoding: str | None) -> str | None:
    try:
        name = codecs.lookup(encoding or "utf-8").name
        "".encode(name)
    except LookupError:
        raise TokenloomError(f"There is no encoding {encoding!r}. Give one such as cp1252 or utf-16.") from None
    return None if name.startswith("utf-8") else name
