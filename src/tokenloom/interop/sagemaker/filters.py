"""The part of JSONPath that SageMaker's input and output filters take. A slice leaves out its end."""

import re
from typing import Any

from tokenloom.errors import TokenloomError

_NAME, _INDEX = r"""\s*(?:'[^']*'|"[^"]*")\s*""", r"\s*-?\d+\s*"
_STEP = re.compile(
    rf"(?P<all>\.\*|\.?\[\*\])|\.(?P<name>[\w-]+)|\.?\[(?:(?P<names>{_NAME}(?:,{_NAME})*)"
    rf"|(?P<indexes>{_INDEX}(?:,{_INDEX})*)|(?P<slice>(?:{_INDEX})?:(?:{_INDEX})?))\]"
)
_APPLIES_TO = {"all": (dict, list), "name": (dict,), "names": (dict,), "indexes": (list,), "slice": (list,)}


class Filter:
    def __init__(self, path: str | None) -> None:
        self.path = path or "$"
        steps = list(_STEP.finditer(self.path, 1))
        if "$" + "".join(step[0] for step in steps) != self.path:
            raise TokenloomError(
                f"The filter {path!r} is not one that SageMaker takes. "
                "Use forms such as $.id, $['id','text'], $[1], $[0,-1] or $[1:]."
            )
        self._steps = [(str(step.lastgroup), step[str(step.lastgroup)]) for step in steps]

    def __bool__(self) -> bool:
        return bool(self._steps)

    def __call__(self, value: Any) -> Any:
        try:
            return _follow(value, self._steps)
        except (LookupError, TypeError):
            raise TokenloomError(f"The filter {self.path} finds nothing in {str(value)[:100]}. Check it.") from None


def _follow(value: Any, steps: list[tuple[str, str]]) -> Any:
    if not steps:
        return value
    (kind, text), *rest = steps
    if type(value) not in _APPLIES_TO[kind]:
        raise TypeError
    if kind == "all":
        return [_follow(item, rest) for item in (value.values() if isinstance(value, dict) else value)]
    if kind == "slice":
        return [_follow(item, rest) for item in value[slice(*(int(end) if end else None for end in text.split(":")))]]
    if kind == "indexes":
        items = [_follow(value[int(index)], rest) for index in text.split(",")]
        return items if len(items) > 1 else items[0]
    names = [text] if kind == "name" else [name.strip()[1:-1] for name in re.findall(_NAME, text)]
    return _follow({name: value[name] for name in names} if len(names) > 1 else value[names[0]], rest)
