"""Listen, say where, and serve until Ctrl-C."""

from __future__ import annotations

import logging
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from mxjit.ir.errors import OptionError
from mxjit.reading import read
from mxjit.web.app import create_app
from mxjit.web.guard import is_loopback

# The first of these that is free, unless a port is asked for.
PORTS = range(8417, 8427)
SHUTDOWN_SECONDS = 1


def serve(host: str, port: int | None, remote: bool, announce: Callable[[str], object]) -> None:
    """`announce` gets the page's address once connections are being accepted."""
    if not (remote or is_loopback(host)):
        hint = "add --remote to allow that; every request will then need a token"
        raise OptionError(f"--host {host} is not a loopback address, so other machines could reach it", help=hint)
    token = secrets.token_urlsafe(24) if remote else None
    app = create_app(token)
    read("y = a x")  # builds the parser, which the first keystroke should not wait for
    config = uvicorn.Config(
        app, log_level="warning", ws="none", proxy_headers=False, timeout_graceful_shutdown=SHUTDOWN_SECONDS
    )
    server = uvicorn.Server(config)
    # Ctrl-C cancels any timing that is under way, which uvicorn would report with a traceback.
    logging.getLogger("uvicorn.error").addFilter(lambda record: not server.should_exit)
    with _listener(host, PORTS if port is None else range(port, port + 1)) as listener, suppress(KeyboardInterrupt):
        announce(address(host, listener.getsockname()[1], token))
        server.run([listener])


def address(host: str, port: int, token: str | None) -> str:
    name = socket.gethostname() if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{name}:{port}/" + (f"?token={token}" if token else "")


def _listener(host: str, ports: range) -> socket.socket:
    for port in ports:
        try:
            listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            reason = str(error.strerror or error).partition(" (")[0].lower()
        else:
            # Otherwise a reply's body waits 40 ms for its headers to be acknowledged.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise OptionError(f"cannot listen on {host}, port {ports[-1]}: {reason}", help="choose another with --port")
