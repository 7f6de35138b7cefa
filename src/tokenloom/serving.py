"""Run an ASGI application, for `serve` and `view`."""

import contextlib
import signal
import socket
import threading
from collections.abc import Callable
from typing import Any

import uvicorn

from tokenloom.errors import TokenloomError, check_index

LOOPBACK = "127.0.0.1"


def listen(app: Any, host: str, port: int, on_ready: Callable[[str], object]) -> None:
    """Serve until SIGTERM or SIGINT, then let running requests finish. `on_ready` gets the URL; port 0 picks one."""
    check_index("port", port, 1 << 16)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise TokenloomError(f"Nothing can listen on {host}:{port} ({error.strerror}). Choose another port.") from None
    # Accepted sockets inherit this. Without it, a small answer waits 40 ms for its header's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", server_header=False, ws="none"))
    with listener, contextlib.ExitStack() as stack:
        # uvicorn raises the signal again when it is done, which would make an orderly stop look like a kill.
        for number in (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, number, signal.signal(number, server.handle_exit))
        on_ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        server.run([listener])
