"""Text that a template can join, trim and print, but not look at.

If a template renders a chat of such texts, it treats every chat of those roles alike, and need not be run again.
"""

from typing import Any, NoReturn


class Peeked(BaseException):
    """The template looked. It is no `Exception`, since some of Jinja's tests swallow those."""


class SealedText:
    def __init__(self, marker: str, trimmed: str | None = None) -> None:
        self._marker, self._trimmed = marker, trimmed

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return str  # so that `is string` holds

    def __add__(self, other: Any) -> "SealedText":
        return SealedText(self._marker + unseal(other))

    def __radd__(self, other: Any) -> "SealedText":
        return SealedText(other + self._marker)

    def strip(self, chars: str | None = None) -> "SealedText":
        """Only a whole message can be trimmed without a look at what it was joined to."""
        if chars is not None or self._trimmed is None:
            raise Peeked
        return SealedText(self._trimmed, self._trimmed)

    def _peek(self, *arguments: Any) -> NoReturn:
        raise Peeked

    __getattr__ = __getitem__ = __contains__ = __iter__ = __len__ = __bool__ = __hash__ = _peek
    __str__ = __repr__ = __format__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _peek
    __int__ = __float__ = __mul__ = __rmul__ = __mod__ = _peek


def unseal(value: Any) -> Any:
    return value._marker if type(value) is SealedText else value
