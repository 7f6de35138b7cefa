"""Find the assistant's turns in a rendered chat, for any template, by rendering it again with markers.

A turn runs from the end of its header to the end of its closing token. Nothing assumes that a chat's
opening renders as the opening of the whole.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from os.path import commonprefix
from typing import Any, NamedTuple

from tokenloom.recipes.chat_template import ChatTemplate
from tokenloom.recipes.messages import ChatError, Message, map_strings
from tokenloom.recipes.sealed_text import Peeked, SealedText

# Plain letters and digits, which survive JSON, trimming and changes of case.
_MARK = "7q0x{}x0q7"
_ANY_MARK = re.compile(f"({_MARK})".format(r"\d+"))
_OTHER_TEMPLATE = "Give a template that renders it with --chat-template"
_END_OF_THOUGHT = "</think>"


class Rendered(NamedTuple):
    text: str
    turns: list[tuple[int, int]]  # the characters of each of the assistant's messages
    lost_reasoning: bool = False


class _Skeleton(NamedTuple):
    """What a template writes around plain messages of given roles."""

    pieces: list[str]  # fixed texts, with a gap for a message between each two
    margins: list[tuple[int, int, int]]  # a turn's piece, and its characters before and after that
    trims: list[bool] | None  # for each message; None if only rendering a chat shows that the skeleton holds for it

    def fill(self, contents: list[str]) -> Rendered:
        pieces = self.pieces.copy()
        pieces[1::2] = contents
        ends = list(accumulate(map(len, pieces)))
        return Rendered("".join(pieces), [(ends[at - 1] - lead, ends[at] + tail) for at, lead, tail in self.margins])


class TurnFinder:
    def __init__(self, template: ChatTemplate, specials: re.Pattern[str]) -> None:
        self._template, self._specials = template, specials
        self._skeleton = lru_cache(1024)(self._make_skeleton)
        self._header = self._closing = ""
        question: list[Message] = [{"role": "user", "content": _MARK.format(0)}]
        with suppress(ChatError):
            opened = template.render(question, add_generation_prompt=True)
            self._header = opened[len(commonprefix([opened, template.render(question)])) :]
        with suppress(ChatError):
            answered = template.render([*question, {"role": "assistant", "content": _MARK.format(1)}])
            self._closing = answered.partition(_MARK.format(1))[2]

    def render(self, messages: list[Message], tools: Any) -> Rendered:
        contents = [
            message["content"] for message in messages if len(message) == 2 and type(message.get("content")) is str
        ]
        is_plain = tools is None and len(contents) == len(messages)
        skeleton = self._skeleton(tuple([message["role"] for message in messages])) if is_plain else None
        if skeleton and skeleton.trims is not None:
            if True in skeleton.trims:
                contents = [text.strip() if trim else text for text, trim in zip(contents, skeleton.trims, strict=True)]
            return skeleton.fill(contents)
        text = self._template.render(messages, tools)
        for guess in (contents, [content.strip() for content in contents]) if skeleton else ():
            if skeleton and (filled := skeleton.fill(guess)).text == text:
                return filled
        self._check_all_are_rendered(messages, tools)
        turns = [self._find_turn(messages, tools, index, text) for index in _answers(messages)]
        return Rendered(text, turns, _check_texts_are_whole(messages, text))

    def _make_skeleton(self, roles: tuple[str, ...]) -> _Skeleton | None:
        messages = [{"role": role, "content": _MARK.format(index)} for index, role in enumerate(roles)]
        with suppress(ChatError):
            text = self._template.render(messages)
            if [match[0] for match in _ANY_MARK.finditer(text)] == [message["content"] for message in messages]:
                margins = []
                for index in _answers(messages):
                    (start, stop), at = self._find_turn(messages, None, index, text), text.index(_MARK.format(index))
                    margins.append((2 * index + 1, at - start, stop - at - len(_MARK.format(index))))
                return _Skeleton(_ANY_MARK.split(text), margins, self._find_trims(roles, text))
        return None

    def _find_trims(self, roles: tuple[str, ...], text: str) -> list[bool] | None:
        """Which messages are trimmed, if the template does nothing else with their text."""
        marks = [_MARK.format(index) for index in range(len(roles))]
        messages = [
            {"role": role, "content": SealedText(mark, mark + "\0")} for role, mark in zip(roles, marks, strict=True)
        ]
        with suppress(ChatError, Peeked):
            sealed = self._template.render(messages)
            if self._template.keeps_seals and sealed.replace("\0", "") == text:
                return [mark + "\0" in sealed for mark in marks]
        return None

    def _find_turn(self, messages: list[Message], tools: Any, index: int, text: str) -> tuple[int, int]:
        """Put a marker in the turn's place: what is written before and after it brackets the real turn."""
        stub = {"role": "assistant", "content": _MARK.format(len(messages))}
        before, *rest = self._template.render([*messages[:index], stub, *messages[index + 1 :]], tools).split(
            stub["content"]
        )
        # Whatever follows the header, such as an empty block of reasoning, is for the model to write.
        if self._header and before.count(self._header) > len(list(_answers(messages[:index]))):
            before = before[: before.rindex(self._header) + len(self._header)]
        after = rest[0][self._closing_size(rest[0]) :] if rest else ""
        if len(rest) != 1 or not text.startswith(before) or not text.endswith(after) or len(before + after) > len(text):
            cause = f"the loss mask cannot be known: the template gives message {index + 1} no one place of its own"
            raise ChatError(cause, "Give another --chat-template or --loss all")
        return len(before), len(text) - len(after)

    def _closing_size(self, after: str) -> int:
        """How much of what follows a turn's text ends the turn."""
        shared = commonprefix([after, self._closing])
        if token := self._specials.search(shared):
            return token.end()
        if shared.strip():
            return len(shared.rstrip())
        # Some models end a turn with the next one's first token.
        token = self._specials.match(after, len(after) - len(after.lstrip()))
        return token.end() if token else 0

    def render_whole(self, messages: list[Message], tools: Any) -> Rendered:
        """The text, with all of it as one turn."""
        text = self._template.render(messages, tools)
        self._check_all_are_rendered(messages, tools)
        return Rendered(text, [(0, len(text))], _check_texts_are_whole(messages, text))

    def _check_all_are_rendered(self, messages: list[Message], tools: Any) -> None:
        marks: dict[str, str] = {}

        def mark(what: str) -> str:
            marks[key := _MARK.format(len(marks))] = what
            return key

        def marked(number: int, message: Message) -> Message:
            copy: Message = map_strings(message, str)
            for holder, key in _texts(copy):
                holder[key] = mark(f"the text of message {number} ({message['role']})")
            for call in copy.get("tool_calls", ()):
                function, what = call.get("function", call), f"the tool call in message {number}"
                arguments = function.get("arguments")
                function["name"] = mark(what)
                if arguments:
                    function["arguments"] = (
                        json.dumps({"a": mark(what)}) if isinstance(arguments, str) else {"a": mark(what)}
                    )
            return copy

        text = self._template.render([marked(*pair) for pair in enumerate(messages, 1)], tools)
        for key, what in marks.items():
            if key not in text:
                raise ChatError(f"the chat template leaves out {what}", _OTHER_TEMPLATE)


def _answers(messages: list[Message]) -> Iterator[int]:
    return (index for index, message in enumerate(messages) if message["role"] == "assistant")


def _texts(message: Message) -> list[tuple[dict[str, Any], str]]:
    """Where a message's texts are, if they are not blank: its content, or the parts of that."""
    content = message.get("content")
    places = (
        [(part, "text") for part in content if isinstance(part, dict)]
        if isinstance(content, list)
        else [(message, "content")]
    )
    return [(holder, key) for holder, key in places if isinstance(holder.get(key), str) and holder[key].strip()]


def _check_texts_are_whole(messages: list[Message], text: str) -> bool:
    """Returns whether reasoning was left out, which templates do to earlier turns on purpose."""

    def is_there(content: str) -> bool:
        return content.strip() in text or json.dumps(content.strip(), ensure_ascii=False)[1:-1] in text

    thoughts = [str(message.get(key, "")) for message in messages for key in ("reasoning_content", "thinking")]
    for number, message in enumerate(messages, 1):
        for content in (holder[key] for holder, key in _texts(message)):
            if message["role"] == "assistant" and _END_OF_THOUGHT in content:
                thought, _, content = content.rpartition(_END_OF_THOUGHT)
                thoughts.append(thought.rpartition("<think>")[2])
            if not is_there(content):
                raise ChatError(f"the chat template cuts or changes the text of message {number}", _OTHER_TEMPLATE)
    return not all(map(is_there, thoughts))
