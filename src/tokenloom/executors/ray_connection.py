"""Join a Ray cluster, or start an instance that no other machine can reach and that asks none."""

import contextlib
import logging
import os
import socket
from collections.abc import Iterator
from unittest import mock
from urllib.parse import urlsplit

import ray

from tokenloom.errors import TokenloomError
from tokenloom.threads import available_cores

_CONNECT_SECONDS = 10


@contextlib.contextmanager
def loopback_only() -> Iterator[None]:
    """Whatever Ray starts or joins meanwhile stays on 127.0.0.1, and reports nothing.

    Left alone, Ray listens on the address that leads to a public DNS server. And its API server, which runs even
    without the dashboard, asks three clouds' metadata services where it is, even with usage reporting off.
    Tasks do not need that server, and Ray has no setting that leaves it out.
    """
    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        mock.patch.dict(os.environ, settings),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        yield


@contextlib.contextmanager
def connected(address: str | None, cores: int | None) -> Iterator[None]:
    """A program that has called `ray.init` itself keeps that connection."""
    if ray.is_initialized():
        yield
        return
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    is_private = address == "local" or _host_of(address) in ("127.0.0.1", "localhost", "::1")
    own = {"num_cpus": cores or available_cores(), "include_dashboard": False} if address == "local" else {}
    with _news_on_stderr():
        with loopback_only() if is_private else contextlib.nullcontext():
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **own)
            except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
                raise _unreachable(address, error) from None
        try:
            yield
        finally:
            ray.shutdown()


def _news_on_stderr() -> contextlib.AbstractContextManager[object]:
    """Ray tells of a dead worker on standard output, where it would break a command's JSON."""
    show = ray._private.worker.print_to_stdstream
    return mock.patch(
        "ray._private.worker.print_to_stdstream", lambda data, **options: show(data | {"is_err": True}, **options)
    )


def _host_of(address: str) -> str | None:
    """Also checks that something listens there, since Ray would keep trying for minutes."""
    if address == "auto":
        return None
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.port is None:
            raise ValueError("the address has no port")
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise _unreachable(address, error) from None
    return parts.hostname


def _unreachable(address: str, error: Exception) -> TokenloomError:
    return TokenloomError(
        f"Ray cannot be used at {address.rpartition('@')[2]} ({' '.join(str(error).split()).rstrip('.')}). "
        "Give --ray-address as the HOST:PORT that `ray start --head` printed, or leave it out for a local instance."
    )
