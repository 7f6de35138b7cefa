"""One invocation: a body in, and a body with exactly one result for each of its records out."""

import contextlib
import io
import json
import os
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Unpack

from tokenloom import utf8
from tokenloom.inference.contract import bodies
from tokenloom.inference.contract.bodies import CSV, JSON, JSON_LINES, TEXT, Body, Record, Refusal
from tokenloom.inference.contract.handler import NO_HANDLER, Handler, find_handler
from tokenloom.inference.models.files import ModelFiles
from tokenloom.inference.models.model import Model, ModelOptions
from tokenloom.records.json import describe, look_up
from tokenloom.records.records import field_names
from tokenloom.storage import digest_file

_USUAL_FIELDS = ("text", "inputs")


class Response(NamedTuple):
    body: bytes
    content_type: str
    lines: list[str] | None  # a line for each record, unless the body's records are not known


class Service:
    """A model behind the four steps of a handler. Any step that the handler lacks is done here.

    `text` names the field of a JSON record, or the number of a CSV's column, that holds the text.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | ModelFiles,
        handler: str | os.PathLike[str] | None = None,
        text: str | None = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        self.model, self._text = Model(model, **options), text
        self._script = find_handler(self.model.files, handler)
        # A user's functions were written for a worker of their own.
        self._turn = threading.Lock() if self._script else contextlib.nullcontext()

    def __reduce__(self) -> tuple[Any, ...]:
        # A handler inside an archive is found again where that is unpacked; any other by its full path.
        script = self._script
        if script and script.is_relative_to(folder := self.model.files.folder):
            script = script.relative_to(folder)
        return _restore, (self.model, script or NO_HANDLER, self._text)

    @property
    def has_handler(self) -> bool:
        return self._script is not None

    @property
    def fingerprint(self) -> str:
        """Identifies the results, as far as the model and the handler's own file decide them."""
        return self.model.fingerprint + (digest_file(self._script) if self._script else "")

    @cached_property
    def _loaded(self) -> tuple[Handler | None, Any]:
        if self._script is None:
            self.model.load()
            return None, self.model
        handler, files = Handler(self._script, self.model.files.folder), self.model.files
        folder = str(files.folder) if files.is_local else files.name
        if handler.has("pre_model_fn"):
            handler.call("pre_model_fn", folder)
        if handler.has("model_fn"):
            model = handler.call("model_fn", folder)
        else:
            (model := self.model).load()
        if handler.has("model_warmup_fn"):
            handler.call("model_warmup_fn", folder, model)
        return handler, model

    def load(self) -> None:
        self._loaded  # noqa: B018

    def _own(self, step: str) -> Callable[..., Any] | None:
        """The handler's function for a step, if it has one."""
        handler = self._loaded[0]
        return (lambda *arguments: handler.call(step, *arguments)) if handler and handler.has(step) else None

    def invoke(
        self, data: bytes, content_type: str, accept: str | None = None, first_line: int | None = None
    ) -> Response:
        transform_fn, input_fn, output_fn = map(self._own, ("transform_fn", "input_fn", "output_fn"))
        try:
            body: Body | None = bodies.parse(data, content_type, first_line)
        except Refusal:
            if not (transform_fn or input_fn):
                raise
            body = None  # the handler may know a format that is not known here
        accept = accept if accept and accept != "*/*" else os.environ.get("SAGEMAKER_DEFAULT_INVOCATIONS_ACCEPT")
        reply_type = accept or JSON if transform_fn or output_fn else _negotiate(accept, body)
        if body and not body.records:
            return Response(b"[]\n" * body.is_array, reply_type, [])
        given = bodies.decode(data, content_type) if content_type in (CSV, JSON) else data
        with self._turn:
            if transform_fn:
                return _checked(transform_fn(self._loaded[1], given, content_type, reply_type), reply_type, body)
            prediction = self._predict(input_fn(given, content_type) if input_fn else None, body, content_type)
            if output_fn:
                return _checked(output_fn(prediction, reply_type), reply_type, body)
        prediction = bodies.plain(prediction)
        count = len(body.records) if body else len(prediction) if isinstance(prediction, list) else 1
        if (results := bodies.rows_of(prediction, count)) is None:
            raise _miscount(prediction, count)
        kind = bodies.kind_of(reply_type)
        lines = [bodies.line_of(result, kind) for result in results]
        text = bodies.to_json(results) + "\n" if body and body.is_array and kind == JSON else "".join(lines)
        return Response(bodies.to_bytes(text), reply_type, lines)

    def _predict(self, data: Any, body: Body | None, content_type: str) -> Any:
        model, predict_fn = self._loaded[1], self._own("predict_fn")
        if body and not self._own("input_fn"):
            is_csv = bodies.kind_of(content_type) == CSV
            if not predict_fn and isinstance(model, Model):
                data = [self._text_of(record, is_csv, "Item" if body.is_array else "Line") for record in body.records]
            else:
                data = [row.value[0] if is_csv and len(row.value) == 1 else row.value for row in body.records]
        if predict_fn:
            return predict_fn(data, model)
        if not isinstance(model, Model) and not callable(model):
            raise Refusal(
                500, f"model_fn returned a {type(model).__name__}, which cannot be called. Define predict_fn."
            )
        return model.predict(data) if isinstance(model, Model) else model(data)

    def _text_of(self, record: Record, is_csv: bool, noun: str) -> str | None:
        value, place = record.value, f"{noun} {record.line}"
        if is_csv:
            column = int(self._text) if self._text and self._text.isdecimal() else None
            if len(value) == 1 and (column is None or not value[0]):
                return str(value[0])
            if column is None or not 1 <= column <= len(value):
                remedy = (
                    f"Quote a text that holds commas, send {TEXT}, or pick the column with --text or an input filter."
                )
                raise Refusal(400, f"{place} has {len(value)} cell(s), and which is the text is not known. {remedy}")
            return str(value[column - 1])
        if isinstance(value, dict):
            names = [self._text] if self._text and not self._text.isdecimal() else _USUAL_FIELDS
            for name in names:
                with contextlib.suppress(KeyError):
                    value = look_up(value, name)
                    break
            else:
                fields = ", ".join(repr(name[:60]) for name in field_names(value)[:30]) or "none"
                raise Refusal(
                    400, f"{place} has no field {names[0]!r}; its fields are: {fields}. Name one with --text."
                )
        if value is not None and not isinstance(value, str):
            raise Refusal(400, f"{place} holds {describe(value)}, not text. Send a string, or an object with one.")
        return value

    def predict(
        self, texts: Any, progress: Callable[[float], object] | None, content_type: str
    ) -> list[dict[str, Any]]:
        """A dict for each text. A handler gets them as one body of `content_type`."""
        if not self.has_handler:
            return self.model.predict(texts, progress)
        kind = bodies.kind_of(content_type)
        body = "".join(bodies.line_of(text, kind) for text in utf8.to_strings(utf8.joined_blocks(texts)))
        return list(map(_as_dict, self.invoke(body.encode(), content_type, JSON).lines or ()))


def _restore(model: Model, handler: str | None, text: str | None) -> Service:
    return Service(model.files, handler, text, **model.options)


def _as_dict(line: str) -> dict[str, Any]:
    try:
        value = json.loads(line)
    except ValueError:
        value = line.rstrip("\r\n")
    return value if isinstance(value, dict) else {"result": value}


def _negotiate(accept: str | None, body: Body | None) -> str:
    """The first type that is both accepted and known. Many lines of JSON are not called JSON unless asked."""
    for option in (accept or "*/*").split(","):
        if bodies.kind_of(option):
            return option.partition(";")[0].strip().lower()
        if option.strip().startswith(("*/*", "application/*")):
            return JSON_LINES if body and len(body.records) > 1 and not body.is_array else JSON
    raise Refusal(406, f"No result can be written as {accept}. Accept {bodies.KNOWN}.")


def _checked(output: Any, content_type: str, body: Body | None) -> Response:
    """What a handler wrote itself, if it holds a result for each record."""
    if isinstance(output, tuple) and len(output) == 2 and isinstance(output[1], str):
        output, content_type = output
    if not isinstance(output, str | bytes | bytearray):
        output = bodies.to_json(output)
    data = bodies.to_bytes(output) if isinstance(output, str) else bytes(output)
    kind = bodies.kind_of(content_type)
    if body is None or kind is None:
        return Response(data, content_type, None)
    count, text = len(body.records), data.decode(errors="replace")
    found: Any = io.StringIO(text, newline="\n").readlines()
    with contextlib.suppress(Refusal):
        found = [record.raw for record in bodies.split(found, CSV)] if kind == CSV else found
    try:
        whole = json.loads(text)
    except ValueError:
        whole = None
    if isinstance(whole, list | dict):
        if (results := bodies.rows_of(whole, count)) is None:
            raise _miscount(whole, count)
        found = [bodies.line_of(result, kind) for result in results]
    if len(found) != count:
        raise _miscount(found, count)
    return Response(data, content_type, [line.removesuffix("\n") + "\n" for line in found])


def _miscount(results: Any, count: int) -> Refusal:
    found = len(results) if isinstance(results, Sequence) and not isinstance(results, str) else 1
    return Refusal(
        500,
        f"The handler returned {found:,} result(s) for {count:,} record(s). A body holds many records, one on each "
        "line: split it in input_fn, or remove input_fn to get a list, and return one result for each.",
    )
