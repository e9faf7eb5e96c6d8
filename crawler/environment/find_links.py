"""Showing wheels to whichever pip or uv a command goes on to run."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_SEPARATORS = {"PIP_FIND_LINKS": " ", "UV_FIND_LINKS": ","}


@contextmanager
def offering(page: str, more: Sequence[str]) -> Iterator[dict[str, str]]:
    """The environment for the command. The page is served, as older uv reads none from a file."""
    body = page.encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield _environment([f"http://127.0.0.1:{server.server_port}/links.html", *more])
        finally:
            server.shutdown()


def _environment(links: Sequence[str]) -> dict[str, str]:
    environ = dict(os.environ)
    for name, separator in _SEPARATORS.items():
        environ[name] = separator.join(filter(None, (environ.get(name), *links)))
    direct = environ.get("no_proxy") or environ.get("NO_PROXY") or ""
    if any(name.lower().endswith("_proxy") for name in environ) and direct != "*":
        hosts = dict.fromkeys(filter(None, (*direct.split(","), "127.0.0.1")))
        environ["no_proxy"] = environ["NO_PROXY"] = ",".join(hosts)
    return environ
