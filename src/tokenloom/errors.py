"""Errors that a user can act on. The command line prints them without a traceback."""

from collections.abc import Collection
from importlib import import_module
from typing import Any


class TokenloomError(ValueError):
    """Something is wrong with the request or the data. The message gives the cause and the remedy."""


class RangeError(TokenloomError, IndexError):
    """An index outside its valid range, which the message names."""


class InputError(TokenloomError):
    """An input file, or one record of it, cannot be read."""

    def __init__(self, path: str, line: int | None, cause: str, remedy: str) -> None:
        super().__init__(path, line, cause, remedy)
        self.path, self.line, self.cause, self.remedy = path, line, cause, remedy

    def __str__(self) -> str:
        place = self.path if self.line is None else f"{self.path}, line {self.line}"
        return f"{place}: {self.cause}. {self.remedy}"


class StorageError(InputError):
    """A store refused a request, or kept failing it. `path` is the object's address."""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise TokenloomError(f"{name} is {value!r}. Choose one of: {', '.join(map(str, choices))}.")


def check_at_least(name: str, value: int, least: int) -> None:
    if not hasattr(value, "__index__") or value < least:
        raise TokenloomError(f"{name} is {value!r}. It must be a whole number of at least {least}.")


def check_index(noun: str, index: int, count: int, first: int = 0) -> None:
    if not first <= index < first + count:
        valid = f"{noun}s run from {first:,} to {first + count - 1:,}" if count else "there are none"
        raise RangeError(f"There is no {noun} {index:,}: {valid}.")


def import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        hint = f"This needs {module}. In your tokenloom checkout, run: pip install '.[{extra}]'"
        raise ModuleNotFoundError(hint, name=module) from error
