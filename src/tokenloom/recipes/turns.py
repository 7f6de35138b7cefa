"""Find the assistant's turns in a rendered chat, for any template, by rendering it again with markers for its texts.

A turn starts where the generation prompt would end, and ends with the token at which the model would stop.
Nothing assumes that a chat's opening renders as the opening of the whole.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from os.path import commonprefix

from tokenloom.recipes.markers import ANY_MARK, MARK, marked
from tokenloom.recipes.messages import ChatError, Message

Render = Callable[..., str]
_TAG = re.compile(r"</?\w+>")


def answers(messages: list[Message]) -> list[int]:
    return [index for index, message in enumerate(messages) if message["role"] == "assistant"]


def _unknown(index: int) -> ChatError:
    cause = f"the loss mask cannot be known: the template gives message {index + 1} no one place of its own"
    return ChatError(cause, "Give another --chat-template or --loss all")


def _after_last_mark(text: str) -> str:
    return ANY_MARK.split(text)[-1]


class TurnFinder:
    def __init__(self, render: Render, specials: re.Pattern[str], eos: str | None) -> None:
        self._specials = specials
        self._end_of_turn, self._closes_turns = eos, True
        chat = [{"role": role, "content": MARK.format(0, "")} for role in ("user", "assistant", "user")]
        with suppress(ChatError, IndexError):
            # What closes a turn both at a chat's end and in its middle.
            last = _after_last_mark(render(chat[:2]))
            closing = commonprefix([last, ANY_MARK.split(render(chat))[4]])
            self._closes_turns, tokens = bool(closing.strip()), specials.findall(closing)
            # Some templates always go on to write the next header, whose name is plain text.
            writes_header = specials.sub("", last).strip()
            self._end_of_turn = eos if eos in tokens else tokens[0 if writes_header else -1]

    def find(self, render: Render, messages: list[Message], text: str) -> list[tuple[int, int]]:
        """The characters of each of the assistant's messages in `text`."""
        blank = [marked(message, index) for index, message in enumerate(messages)]
        pieces = ANY_MARK.split(render(blank))
        turns = []
        for index in answers(messages):
            own = [at for at in range(1, len(pieces), 2) if pieces[at].startswith(MARK.format(index, "")[:-4])]
            if not own or own[-1] - own[0] != 2 * (len({pieces[at] for at in own}) - 1):
                raise _unknown(index)
            lead = self._lead(render, blank[:index], pieces[own[0] - 1])
            tail = self._tail(render, blank[: index + 1], pieces[own[-1] + 1])
            # With only this message marked, the text around it is the real text's.
            before, *_, after = ANY_MARK.split(render([*messages[:index], blank[index], *messages[index + 1 :]]))
            opening, rest = before.removesuffix(lead), after.removeprefix(tail)
            fits = before.endswith(lead) and after.startswith(tail) and len(opening) + len(rest) <= len(text)
            if not fits or not text.startswith(opening) or not text.endswith(rest):
                raise _unknown(index)
            turns.append((len(opening), len(text) - len(rest)))
        return turns

    def _lead(self, render: Render, earlier: list[Message], gap: str) -> str:
        """Of the gap before a turn's first text, the end that the model must write: what follows the header."""
        header = ""
        with suppress(ChatError):
            prompt = _after_last_mark(render(earlier, add_generation_prompt=True))
            header = prompt[self._whole(prompt, len(commonprefix([prompt, _after_last_mark(render(earlier))]))) :]
        # The prompt may go on, into a block of reasoning say, where this turn does not.
        for size in range(len(header), 0, -1):
            if size == self._whole(header, size) and (at := gap.rfind(header[:size])) >= 0:
                return gap[at + size :]
        # With no generation prompt, the header is what this turn shares with a plain answer.
        mark = MARK.format(len(earlier), "")
        for content in (mark, [{"type": "text", "text": mark}]):
            with suppress(ChatError):
                before, found, _ = render([*earlier, {"role": "assistant", "content": content}]).partition(mark)
                if found:
                    return gap[self._whole(gap, len(commonprefix([gap, _after_last_mark(before)]))) :]
        raise _unknown(len(earlier))

    def _tail(self, render: Render, so_far: list[Message], gap: str) -> str:
        """Of the gap after a turn's last text, the start that the model must write, as if the chat ended here."""
        shared = len(gap)
        with suppress(ChatError):
            shared = len(commonprefix([gap, _after_last_mark(render(so_far))]))
        tokens = [token for token in self._specials.finditer(gap) if token.start() < shared]
        if tokens:
            return gap[: next((token for token in tokens if token[0] == self._end_of_turn), tokens[-1]).end()]
        closing = gap[:shared].rstrip()
        # Some models end a turn with the next one's first token.
        opener = self._specials.match(gap, len(gap) - len(gap[len(closing) :].lstrip()))
        return gap[: opener.end()] if opener and not (closing and self._closes_turns) else closing

    def _whole(self, text: str, size: int) -> int:
        """`size`, or less if that would cut a special token or a tag in two."""
        for match in (*self._specials.finditer(text), *_TAG.finditer(text)):
            if match.start() < size < match.end():
                size = match.start()
        return size
