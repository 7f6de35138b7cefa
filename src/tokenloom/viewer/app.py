"""The routes. Each reads its query, calls one function, and answers with its result."""

import json
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from tokenloom.errors import RangeError, TokenloomError
from tokenloom.viewer import curve, documents, steps
from tokenloom.viewer.guard import Guard
from tokenloom.viewer.overview import describe_overview
from tokenloom.viewer.searches import Searches
from tokenloom.viewer.subject import Subject


class Query:
    def __init__(self, request: Request) -> None:
        self.text = request.query_params.get

    def number(self, name: str, default: int = 0) -> int:
        text = self.text(name, str(default))
        if not (text.removeprefix("-").isdecimal() and len(text) < 19):
            raise TokenloomError(f"{name} is {text[:40]!r}. It must be a whole number.")
        return int(text)

    @property
    def step(self) -> tuple[int, str]:
        return self.number("step", 1), self.text("order", "batch")

    @property
    def document(self) -> tuple[int, int]:
        return self.number("corpus"), self.number("document")

    @property
    def phrase(self) -> tuple[str, bool]:
        return self.text("q", ""), bool(self.number("ids"))


def _json(content: object, status: int = 200) -> Response:
    # Escaped to ASCII, since a file's name may hold bytes that are not UTF-8.
    return Response(json.dumps(content, separators=(",", ":")), status, media_type="application/json")


def _download(name: str, lines: Iterable[str]) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    chunks = (text.encode(errors="backslashreplace") for text in lines)
    return StreamingResponse(chunks, headers=headers, media_type="application/octet-stream")


def _route(name: str, answer: Callable[[Query], Any]) -> Route:
    def endpoint(request: Request) -> Response:
        try:
            result = answer(Query(request))
        except (TokenloomError, OSError) as error:
            return _json({"error": str(error)}, 404 if isinstance(error, RangeError) else 400)
        return result if isinstance(result, Response) else _json(result)

    return Route(f"/api/{name}", endpoint)


def make_app(subject: Subject) -> Starlette:
    searches, once = Searches(subject), cache(lambda describe: describe(subject))
    answers: dict[str, Callable[[Query], Any]] = {
        "subject": lambda _: once(Subject.describe),
        "overview": lambda _: once(describe_overview),
        "dropped.jsonl": lambda query: _download("dropped.jsonl", documents.dropped(subject, query.number("corpus"))),
        "curve": lambda _: once(curve.describe_curve),
        "points": lambda _: Response(curve.pack_points(subject), media_type="application/octet-stream"),
        "rows": lambda query: steps.describe_page(subject, *query.step, query.number("from")),
        "map": lambda query: steps.describe_map(subject, *query.step),
        "document": lambda query: documents.describe_page(subject, *query.document, query.number("from")),
        "sightings": lambda query: documents.describe_sightings(subject, *query.document, query.number("from")),
        "hits": lambda query: searches.describe_page(*query.phrase, query.number("from")),
        "next": lambda query: searches.describe_next(*query.phrase),
        "hits.jsonl": lambda query: _download("hits.jsonl", searches.as_json_lines(*query.phrase)),
        "hits.csv": lambda query: _download("hits.csv", searches.as_csv(*query.phrase)),
    }
    page = Mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True))
    return Starlette(routes=[*(_route(*answer) for answer in answers.items()), page], middleware=[Middleware(Guard)])
