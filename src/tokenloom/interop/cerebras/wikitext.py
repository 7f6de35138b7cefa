"""Undo the spacing of the WikiText corpus."""

import re

_BEFORE = {"s '": "s'", " @-@ ": "-", " @,@ ": ",", " @.@ ": "."} | {f" {mark} ": f"{mark} " for mark in ":;.!?,"}
_PAIRS = [
    re.compile(f"{re.escape(left)}([^{re.escape(right)}]*){re.escape(right)}")
    for left, right in ("()", "[]", "{}", '""', "''")
]
_AFTER = {"= = = =": "====", "= = =": "===", "= =": "==", " ° ": "°", " \n": "\n", "\n ": "\n", " 's": "'s"}


def detokenize(text: str) -> str:
    for spaced, plain in _BEFORE.items():
        text = text.replace(spaced, plain)
    for pair in _PAIRS:
        text = pair.sub(lambda match: match[0][0] + match[1].strip() + match[0][-1], text)
    for spaced, plain in _AFTER.items():
        text = text.replace(spaced, plain)
    return text
