"""Chats, with loss on the assistant's turns."""

import json
import re
from collections import Counter
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tokenloom import utf8
from tokenloom.errors import TokenloomError
from tokenloom.ragged import Array, Ragged
from tokenloom.recipes.chat_template import ChatTemplate
from tokenloom.recipes.documents import Documents, sources_of, with_loss
from tokenloom.recipes.messages import ChatError, map_strings, parse_json, read_messages
from tokenloom.recipes.turns import Rendered, TurnFinder
from tokenloom.records.records import Field, Problem, Records
from tokenloom.tokenizer.definition import NAMED_TOKENS
from tokenloom.tokenizer.marking import Marker
from tokenloom.tokenizer.tokenizer import Tokenizer

_ESCAPE = re.compile(r"\\[u/]")


class ChatRecipe:
    """A chat gets only the tokens that its template writes. A record's `tools` and `system` go to the template too."""

    def __init__(
        self, tokenizer: Tokenizer, name: str, templates: dict[str, str], date: str | None, loss: str, guards: bool
    ) -> None:
        """`tokenizer` parses special tokens. With `guards`, only the template's."""
        self.fields: tuple[Field, ...] = (
            Field(name, text=False, flag="--messages"),
            Field("tools", text=False, required=False, flag=None),
            Field("system", required=False, flag=None),
        )
        self.tokenizer, self._marker, self._loss = tokenizer, Marker(tokenizer, guards=guards), loss
        config = tokenizer.definition.config
        tokens = {key: config[key] for key in NAMED_TOKENS if key in config}
        if tokenizer.eos_id is not None:
            tokens.setdefault("eos_token", tokenizer.reference.library.id_to_token(tokenizer.eos_id))
        for key in ("bos_token", "eos_token"):
            if key not in tokens and any(key in source for source in templates.values()):
                raise TokenloomError(
                    f"The chat template uses {key}, which {tokenizer.name} does not name. Write the token itself."
                )
        plain, with_tools = (
            ChatTemplate(templates.get(use, templates["default"]), tokens, date) for use in ("default", "tool_use")
        )
        self._reads_tools = with_tools.reads_tools
        self._finders = TurnFinder(plain, self._marker.specials), TurnFinder(with_tools, self._marker.specials)

    def _render(self, conversation: str, tools_json: str, system: str, remarks: Counter[str]) -> Rendered:
        tools = parse_json(tools_json, "the field 'tools'") or None if tools_json else None
        messages = read_messages(_parse_conversation(conversation), system) if conversation else []
        if not messages:
            return Rendered("", [])
        if tools and not self._reads_tools:
            remarks["have a `tools` field, which this chat template does not use"] += 1
            tools = None
        raw = conversation + tools_json + system
        # An escape could hide a special token from a search of the JSON.
        if self._marker.guards and (self._marker.specials.search(raw) or _ESCAPE.search(raw)):
            messages, tools = map_strings(messages, self._marker.guard), map_strings(tools, self._marker.guard)
        finder = self._finders[tools is not None]
        rendered = finder.render_whole(messages, tools) if self._loss == "all" else finder.render(messages, tools)
        if rendered.lost_reasoning:
            remarks["lost reasoning that the chat template leaves out"] += 1
        if self._loss == "all" or (self._loss == "answers" and '"weight"' not in raw):
            return rendered
        weights = [message.get("weight", 1) for message in messages if message["role"] == "assistant"]
        turns = [turn for turn, weight in zip(rendered.turns, weights, strict=True) if weight]
        return rendered._replace(turns=turns[-1:] if self._loss == "last" else turns)

    def make(self, records: Records, audit_bytes: int, workers: int) -> Documents:
        chats, problems, usable = [], [], np.ones(len(records), bool)
        remarks: Counter[str] = Counter()
        columns = (utf8.to_strings(column.texts) for column in records.columns[: len(self.fields)])
        for row, (conversation, tools, system) in enumerate(zip(*columns, strict=True)):
            try:
                chats.append(self._render(conversation, tools, system, remarks))
            except ChatError as error:
                file, line, item = records.places[row].tolist()
                problems.append(
                    Problem(file, line, item, "bad chat", error.args[0], f"{error.args[1]}, or pass --on-error skip.")
                )
                usable[row] = False
        texts, repairs = utf8.from_strings_with_repairs([chat.text for chat in chats])
        ids, mask = self._marker.encode(texts, *_byte_ranges(chats, texts), audit_bytes, workers)
        sources = sources_of(records, self.fields).select(usable)
        sources = replace(sources, problems=sources.problems + problems, repaired=sources.repaired + len(repairs))
        return replace(with_loss(ids, mask, sources, sources.places[:0]), remarks=remarks)


def _parse_conversation(conversation: str) -> Any:
    try:
        return parse_json(conversation, "the conversation")
    except ChatError:
        try:
            return json.loads(conversation)  # which takes half a surrogate pair, and NaN
        except (ValueError, RecursionError):
            raise ChatError(
                "the conversation is not a list of messages", "Name the field that holds the list with --messages"
            ) from None


def _byte_ranges(chats: list[Rendered], texts: Ragged) -> tuple[Array, Array]:
    places: list[int] = []
    for chat, first, size in zip(chats, texts.offsets.tolist(), texts.lengths.tolist(), strict=False):
        ends = [at for turn in sorted(chat.turns) for at in turn]
        if size != len(chat.text):
            stretches = (chat.text[start:stop] for start, stop in pairwise([0, *ends]))
            ends = list(accumulate(len(stretch.encode(errors="surrogatepass")) for stretch in stretches))
        places += [first + at for at in ends]
    return np.array(places[0::2], np.int64), np.array(places[1::2], np.int64)
