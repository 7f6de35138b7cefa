"""Copy a Python list of strings into one buffer, through CPython's stable interface. Hold the GIL."""

from numba import types

from tokenloom.kernels.language import Array, compiled
from tokenloom.kernels.vectors import address_of

_WORD = types.int64
_list_item = types.ExternalFunction("PyList_GetItem", _WORD(_WORD, _WORD))
_utf8 = types.ExternalFunction("PyUnicode_AsUTF8AndSize", _WORD(_WORD, _WORD))
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())
_move = types.ExternalFunction("memmove", _WORD(_WORD, _WORD, _WORD))


@compiled
def pack_strings(strings: int, first: int, count: int, none: int, text: Array, offsets: Array) -> int:
    """Pack up to `count` items of the list at address `strings`, and return how many.

    The object at address `none` counts as empty. Stops at an item that does not fit, is not a string
    or holds a surrogate.
    """
    for index in range(count):
        item, at = _list_item(strings, first + index), offsets[index]
        offsets[index + 1] = 0
        if item != none:
            data = _utf8(item, address_of(offsets, index + 1, 8)) if item else 0
            size = offsets[index + 1]
            if not data or at + size > len(text):
                _clear_error()
                return index
            _move(address_of(text, at, size), data, size)
        offsets[index + 1] += at
    return count
