"""The HTTP routes of a SageMaker container."""

import logging
import os
from collections.abc import Callable
from typing import Unpack

import anyio
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tokenloom.errors import TokenloomError, check_at_least
from tokenloom.inference.contract.bodies import Refusal, to_bytes, to_json
from tokenloom.inference.contract.service import Service
from tokenloom.inference.models.model import ModelOptions
from tokenloom.serving import LOOPBACK, listen
from tokenloom.threads import available_cores

MEGABYTE = 1 << 20
DEFAULT_PAYLOAD = 6
_MOST_DROPPED = 100 * MEGABYTE

_log = logging.getLogger("tokenloom.serve")


async def _read(request: Request, max_payload: int) -> bytes:
    if (encoding := request.headers.get("content-encoding", "identity")) != "identity":
        raise Refusal(415, f"The body is encoded as {encoding}. Send it uncompressed.")
    limit, body, size = max_payload * MEGABYTE or float("inf"), bytearray(), 0
    too_large = Refusal(413, f"The body is over {max_payload} MB. Send fewer records, or raise --max-payload.")
    if "expect" in request.headers and int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    # The excess is read and dropped: a client that is cut off while it sends sees a broken pipe, not the cause.
    async for chunk in request.stream():
        if (size := size + len(chunk)) <= limit:
            body += chunk
        elif size > limit + _MOST_DROPPED:
            break
    if size > limit:
        raise too_large
    return bytes(body)


def make_app(service: Service, max_payload: int, concurrency: int) -> Starlette:
    # Invocations run on threads, so that the loop is free to answer /ping.
    running = anyio.CapacityLimiter(concurrency)

    async def ping(request: Request) -> Response:
        return Response()

    async def parameters(request: Request) -> Response:
        # No BatchStrategy: the default is the right one, and the service and its SDK spell it differently.
        allowed = max(1, min(concurrency, 100 // (max_payload or 1)))  # SageMaker's limit on their product
        return JSONResponse({"MaxConcurrentTransforms": allowed, "MaxPayloadInMB": max_payload})

    async def invocations(request: Request) -> Response:
        try:
            asked = (
                await _read(request, max_payload),
                request.headers.get("content-type", ""),
                request.headers.get("accept"),
            )
            reply = await anyio.to_thread.run_sync(service.invoke, *asked, limiter=running)
            return Response(reply.body, media_type=reply.content_type)
        except ClientDisconnect:
            return Response(status_code=400)
        except Exception as error:
            status = error.status if isinstance(error, Refusal) else 500
            cause = (
                str(error) if isinstance(error, TokenloomError) else f"The model raised {type(error).__name__}: {error}"
            )
            if status == 500:
                _log.error("An invocation failed", exc_info=error.__cause__ or error)
            return Response(to_bytes(to_json({"error": cause}) + "\n"), status, media_type="application/json")

    return Starlette(
        routes=[
            Route("/ping", ping, methods=["GET", "POST"]),
            Route("/execution-parameters", parameters),
            Route("/invocations", invocations, methods=["POST"]),
        ]
    )


def _setting(given: int | None, variable: str, default: int) -> int:
    if given is not None or not (value := os.environ.get(variable)):
        return default if given is None else given
    if not value.isdecimal():
        raise TokenloomError(f"{variable} is {value!r}. It must be a whole number.")
    return int(value)


def serve(
    model: str | os.PathLike[str] | None = None,
    *,
    handler: str | os.PathLike[str] | None = None,
    text: str | None = None,
    host: str = LOOPBACK,
    port: int | None = None,
    max_payload: int | None = None,
    on_ready: Callable[[str], object] = print,
    **options: Unpack[ModelOptions],
) -> None:
    """Answer /ping, /execution-parameters and /invocations until SIGTERM. What is not given comes from SAGEMAKER_*."""
    port = _setting(port, "SAGEMAKER_BIND_TO_PORT", 8080)
    max_payload = _setting(max_payload, "SAGEMAKER_MAX_PAYLOAD_IN_MB", DEFAULT_PAYLOAD)
    check_at_least("max_payload", max_payload, 0)
    model = model or os.path.join(os.environ.get("SAGEMAKER_BASE_DIR", "/opt/ml"), "model")
    if handler is None and (program := os.environ.get("SAGEMAKER_PROGRAM")):
        submitted = os.path.join(os.environ.get("SAGEMAKER_SUBMIT_DIRECTORY", ""), program)
        handler = submitted if os.path.isabs(submitted) and os.path.isfile(submitted) else f"code/{program}"
    service = Service(model, handler, text, **options)
    service.load()
    usual = 1 if service.has_handler else options.get("workers") or available_cores()
    concurrency = _setting(None, "SAGEMAKER_MAX_CONCURRENT_TRANSFORMS", 0) or usual
    listen(make_app(service, max_payload, concurrency), host, port, on_ready)
