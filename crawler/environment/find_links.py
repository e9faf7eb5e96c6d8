"""Showing wheels to whichever pip or uv a command goes on to run."""

from __future__ import annotations

import io
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from typing import BinaryIO
from urllib.parse import unquote

_PAGE = "/links.html"
_SEPARATORS = {"PIP_FIND_LINKS": " ", "UV_FIND_LINKS": ","}


@contextmanager
def offering(page: str, files: Mapping[str, str], more: Sequence[str]) -> Iterator[dict[str, str]]:
    """The environment for the command. `files` are those on disk that the page links, by path.

    The page is served, as older uv reads none from a file.
    """

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self) -> io.BytesIO | BinaryIO | None:
            if self.path != _PAGE:
                return super().send_head()
            body = page.encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            return io.BytesIO(body)

        def translate_path(self, path: str) -> str:
            return files.get(unquote(path), "")

        def handle(self) -> None:
            with suppress(ConnectionError):  # Installers hang up once they have the metadata.
                super().handle()

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield _environment([f"http://127.0.0.1:{server.server_port}{_PAGE}", *more])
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
