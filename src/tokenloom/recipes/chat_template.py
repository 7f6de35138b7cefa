"""Render a chat template as transformers does, in Jinja's sandbox."""

import datetime
import json
import re
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.nodes
import jinja2.sandbox

from tokenloom.errors import TokenloomError
from tokenloom.recipes.messages import ChatError, Message
from tokenloom.recipes.sealed_text import unseal

# transformers' markers around the assistant's text. Turns are found without them, so each becomes a plain block.
_MARKER = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")


class _Sandbox(jinja2.sandbox.ImmutableSandboxedEnvironment):
    """Jinja's verdict on an attribute depends only on the type and the name, and is slow to reach, so it is kept."""

    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols], finalize=unseal)
        self._verdicts: dict[tuple[type, str], bool] = {}

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        if (key := (type(obj), attr)) not in self._verdicts:
            self._verdicts[key] = super().is_safe_attribute(obj, attr, value)
        return self._verdicts[key]


def _to_json(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


class ChatTemplate:
    """`tokens` are the tokenizer's named special tokens. `date` is the day that the template is told it is."""

    def __init__(self, source: str, tokens: dict[str, str], date: str | None) -> None:
        self.reads_tools = re.search(r"\btools\b", source) is not None
        sandbox = _Sandbox()
        sandbox.filters["tojson"] = _to_json
        sandbox.globals["raise_exception"] = _refuse
        sandbox.globals["strftime_now"] = lambda format: datetime.date.fromisoformat(date or "").strftime(format)
        source = _MARKER.sub(lambda match: match[1] + ("endif" if match[2] else "if true") + match[3], source)
        try:
            self._template = sandbox.from_string(source)
        except jinja2.TemplateSyntaxError as error:
            raise TokenloomError(
                f"The chat template has an error on line {error.lineno}: {error.message} Fix the template."
            ) from None
        # These catch what is printed, and so could look at a sealed text after all.
        tree, nodes = sandbox.parse(source), jinja2.nodes
        catches = any(tree.find_all((nodes.Macro, nodes.AssignBlock, nodes.FilterBlock, nodes.CallBlock, nodes.Block)))
        self.keeps_seals = not catches and not any(loop.recursive for loop in tree.find_all(nodes.For))
        self._variables = {**sandbox.globals, **tokens, "tools": None, "documents": None}

    def render(
        self, messages: list[Message], variables: dict[str, Any] | None = None, *, add_generation_prompt: bool = False
    ) -> str:
        variables = (
            self._variables | (variables or {}) | {"messages": messages, "add_generation_prompt": add_generation_prompt}
        )
        try:
            # `Template.render` would copy the globals twice more, which takes as long as a short chat.
            return "".join(self._template.root_render_func(self._template.new_context(variables, shared=True)))
        except MemoryError:
            raise
        except Exception as error:  # a template is a program, and may fail in any way
            raise ChatError(
                f"the chat template refuses this chat ({error})", "Fix the record, or give another --chat-template"
            ) from None
