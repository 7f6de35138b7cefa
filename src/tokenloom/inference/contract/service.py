"""One invocation: a body in, and a body with exactly one result for each of its records out."""

import contextlib
import json
import os
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, Unpack

from tokenloom import utf8
from tokenloom.inference.contract import bodies, defaults, replies
from tokenloom.inference.contract.bodies import CSV, JSON, TEXT, Body, Refusal
from tokenloom.inference.contract.handler import NO_HANDLER, Handler, find_handler, own_modules
from tokenloom.inference.contract.replies import Response
from tokenloom.inference.models.files import ModelFiles
from tokenloom.inference.models.model import Model, ModelOptions
from tokenloom.storage import digest_file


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
        """Identifies the results, as far as the model, the handler and its own modules decide them."""
        modules = own_modules(self._script).values() if self._script else ()
        return self.model.fingerprint + "".join(digest_file(path) for paths in modules for path in paths)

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
        model = self._loaded[1]
        transform_fn, input_fn, output_fn = map(self._own, ("transform_fn", "input_fn", "output_fn"))
        body = (_countable if transform_fn or input_fn else bodies.parse)(data, content_type, first_line)
        accept = accept if accept and accept != "*/*" else os.environ.get("SAGEMAKER_DEFAULT_INVOCATIONS_ACCEPT")
        reply_type = accept or JSON if transform_fn or output_fn else replies.negotiate(accept, body)
        if body and not body.records:
            return Response(b"[]\n" * body.is_array, reply_type, [])
        given = bodies.decode(data, content_type) if content_type in (CSV, JSON) else data
        with self._turn:
            if transform_fn:
                return replies.checked(transform_fn(model, given, content_type, reply_type), reply_type, body)
            records = input_fn(given, content_type) if input_fn else self._records(body, content_type)
            prediction = (self._own("predict_fn") or defaults.predict)(records, model)
            if output_fn:
                return replies.checked(output_fn(prediction, reply_type), reply_type, body, prediction)
            return replies.written(prediction, reply_type, body)

    def _records(self, body: Body | None, content_type: str) -> list[Any]:
        assert body, "only a handler that reads the body itself is given one that was not understood"
        is_csv = bodies.kind_of(content_type) == CSV
        if isinstance(self._loaded[1], Model) and not self._own("predict_fn"):
            return defaults.texts_of(body, is_csv, self._text)
        return defaults.values_of(body, is_csv)

    def predict(
        self, texts: Any, progress: Callable[[float], object] | None, content_type: str
    ) -> list[dict[str, Any]]:
        """A dict for each text. A handler gets them as one body of `content_type`."""
        if not self.has_handler:
            return self.model.predict(texts, progress)
        kind = bodies.kind_of(content_type)
        body = "".join(bodies.line_of(text, kind) for text in utf8.to_strings(utf8.joined_blocks(texts)))
        if (reply := self.invoke(body.encode(), content_type, JSON)).lines is None:
            raise Refusal(
                500, f"The handler answered in {reply.content_type}, which has no rows. Return {bodies.KNOWN}."
            )
        return list(map(_as_dict, reply.lines))


def _countable(data: bytes, content_type: str, first_line: int | None) -> Body | None:
    """The records of a body that a handler reads itself, and that may be in a format that is not known here."""
    with contextlib.suppress(Refusal):
        return bodies.parse(data, content_type, first_line)
    with contextlib.suppress(Refusal):  # SageMaker takes each line of a CSV for a record, whatever its quotes
        return bodies.parse(data, TEXT, first_line) if bodies.kind_of(content_type) == CSV else None
    return None


def _restore(model: Model, handler: str | None, text: str | None) -> Service:
    return Service(model.files, handler, text, **model.options)


def _as_dict(line: str) -> dict[str, Any]:
    try:
        value = json.loads(line)
    except ValueError:
        value = line.rstrip("\r\n")
    return value if isinstance(value, dict) else {"result": value}
