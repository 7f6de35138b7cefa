"""Stand markers in for a chat's texts, and check with them that a template leaves nothing out."""

import json
import re
from collections.abc import Callable
from itertools import count
from typing import Any

from tokenloom.recipes.messages import ChatError, Message, map_strings

# A message's number and a text's, in letters and digits, which survive JSON and trimming.
MARK = "7q0x{}n{}x0q7"
ANY_MARK = re.compile(f"({MARK})".format(r"\d+", r"\w?\d*"))

_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_THOUGHT = re.compile(r"(?s)(\s*(?:<think>)?\s*)(.*?)(\s*</think>\s*)(?!.*</think>)(.*)")
_OTHER_TEMPLATE = "Give a template that renders it with --chat-template"


def _texts(message: Message) -> list[tuple[dict[str, Any], str]]:
    """Where a message's texts are: its content, or the parts of that."""
    content = message.get("content")
    places = (
        [(part, "text") for part in content if isinstance(part, dict)]
        if isinstance(content, list)
        else [(message, "content")]
    )
    return [(holder, key) for holder, key in places if isinstance(holder.get(key), str)]


def _split_thought(message: Message, text: str) -> re.Match[str] | None:
    return _THOUGHT.fullmatch(text) if message["role"] == "assistant" and "</think>" in text else None


def marked(message: Message, index: int, *, names: bool = False) -> Message:
    """A copy of the same shape with a marker for each text. Its letter is t for text, r for reasoning, c for a call."""
    copy: Message = map_strings(message, str)
    numbers = count()

    def mark(kind: str) -> str:
        return MARK.format(index, f"{kind}{next(numbers)}")

    for key in _REASONING_KEYS:
        if isinstance(copy.get(key), str) and copy[key].strip():
            copy[key] = mark("r")
    for holder, key in _texts(copy):
        if thought := _split_thought(copy, holder[key]):
            answer = mark("t") if thought[4] or not copy.get("tool_calls") else ""
            holder[key] = thought[1] + mark("r") * bool(thought[2]) + thought[3] + answer
        elif holder[key].strip() or not (names or copy.get("tool_calls")):
            holder[key] = mark("t")
    for call in copy.get("tool_calls", ()):
        function = call.get("function", call)
        # A name may be repeated in the tool's reply, so it is no guide to where the turn lies.
        function |= {"name": mark("c")} if names else {}
        if function.get("arguments") or not names:
            arguments = {"a": mark("c")}
            function["arguments"] = json.dumps(arguments) if isinstance(function.get("arguments"), str) else arguments
    return copy


def check_nothing_is_lost(render: Callable[[list[Message]], str], messages: list[Message], text: str) -> bool:
    """Returns whether reasoning was left out, which templates do to earlier turns on purpose."""

    def is_there(content: str) -> bool:
        return content.strip() in text or json.dumps(content.strip(), ensure_ascii=False)[1:-1] in text

    blank = [marked(message, index, names=True) for index, message in enumerate(messages)]
    rendered, thoughts = render(blank), []
    for number, (message, copy) in enumerate(zip(messages, blank, strict=True), 1):
        for mark in ANY_MARK.findall(json.dumps(copy)):
            if "r" not in mark and mark not in rendered:
                what = (
                    f"tool call in message {number}" if "c" in mark else f"text of message {number} ({message['role']})"
                )
                raise ChatError(f"the chat template leaves out the {what}", _OTHER_TEMPLATE)
        if isinstance(parts := copy.get("content"), list) and parts and repr(parts) in rendered:
            raise ChatError(
                f"the chat template prints the parts of message {number} as Python data", "Make its content one string"
            )
        thoughts += [str(message.get(key, "")) for key in _REASONING_KEYS]
        for content in (holder[key] for holder, key in _texts(message)):
            thought = _split_thought(message, content)
            thoughts += [thought[2]] if thought else []
            if not is_there(thought[4] if thought else content):
                raise ChatError(f"the chat template cuts or changes the text of message {number}", _OTHER_TEMPLATE)
    return not all(map(is_there, thoughts))
