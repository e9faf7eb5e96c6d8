"""An index on loopback that answers as PyTorch's does, and can be told to misbehave."""

import asyncio
import hashlib
import inspect
import re
import threading
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote, unquote

from aiohttp import web

from tests.support import wheels


@dataclass
class File:
    requires: tuple = ()
    listed: bool = True
    metadata_file: bool = True
    uploaded: str | None = None
    content: bytes | None = None
    attributes: str = ""  # Of its link.
    checksum: bool = True  # Whether the host sends its hash.


class Seen(NamedTuple):
    method: str
    path: str
    headers: dict
    status: int


def html(*hrefs):
    links = "".join(f'<a href="{href}">link</a><br/>\n' for href in hrefs)
    return f"<!DOCTYPE html>\n<html><body>\n{links}</body></html>\n"


def channel_of(path):
    """The prefix of a release's path, or nothing for a nightly's."""
    return next((prefix for prefix in ("stable/", "test/") if path.startswith(prefix)), "")


def refusal():
    return web.Response(status=403, text="<Error/>", content_type="application/xml")


class StandIn:
    """`pages` overrides generated pages. `fault(request, path)` may return a response instead.

    Files and pages under `stable/` and `test/` are served where PyTorch has those channels.
    """

    def __init__(self, prefix="/whl/nightly/", tls=None, delay=0.0):
        self.prefix, self.tls, self.delay = prefix, tls, delay
        self.link_root = prefix
        self.files = {}
        self.pages = {}
        self.root_links = []
        self.fault = lambda request, path: None
        self.seen = []
        self.in_flight = self.peak = 0
        self.frozen_pages = None

    def add(self, *paths, **facts):
        for path in paths:
            self.files[path] = File(**facts)

    def unlist(self, *paths):
        for path in paths:
            self.files[path].listed = False

    def content(self, path):
        return self.files[path].content or wheels.wheel(path, self.files[path].requires)

    def url_of(self, path):
        return self.origin + self._target(path, self.prefix)

    def _target(self, path, root):
        if channel_of(path) and root.endswith("/nightly/"):
            return root.removesuffix("nightly/") + quote(path.removeprefix("stable/"))
        return root + quote(path)

    def _path(self, target):
        """The path that a request is for, or None if it lies outside every channel."""
        if target.startswith(self.prefix):
            path = target.removeprefix(self.prefix)
            return None if channel_of(path) and self.prefix.endswith("/nightly/") else path
        parent = self.prefix.removesuffix("nightly/")
        if not target.startswith(parent):
            return None
        path = target.removeprefix(parent)
        path = path if path.startswith("test/") else f"stable/{path}"
        names = (*list(self.files), *self.pages)
        return path if any(name.startswith(channel_of(path)) for name in names) else None

    def asked(self, method, suffix=""):
        return [s.path for s in self.seen if s.method == method and s.path.endswith(suffix)]

    def link(self, path):
        file = self.files.get(path, File())
        attributes = f" {file.attributes}" if file.attributes else ""
        if file.metadata_file:
            digest = hashlib.sha256(wheels.metadata(path, file.requires)).hexdigest()
            attributes += f' data-core-metadata="sha256={digest}"'
        if file.uploaded:
            attributes += f' data-upload-time="{file.uploaded}"'
        href = self._target(path, self.link_root)
        if channel_of(path) and file.checksum and path in self.files:
            href += f"#sha256={hashlib.sha256(self.content(path)).hexdigest()}"
        return f'<a href="{href}"{attributes}>{path}</a><br/>\n'

    def listing(self, paths):
        return f"<!DOCTYPE html>\n<html><body>\n{''.join(map(self.link, paths))}</body></html>\n"

    def freeze(self):
        """Generate each page only once from here on, which a large index needs."""
        self.frozen_pages = {}
        self._by_package = self._listed()

    def page(self, path):
        if path in self.pages:
            return self.pages[path]
        if channel := channel_of(path):
            return self._generate(path.removeprefix(channel), self._listed(channel), channel)
        if self.frozen_pages is None:
            return self._generate(path, self._listed())
        if path not in self.frozen_pages:
            self.frozen_pages[path] = self._generate(path, self._by_package)
        return self.frozen_pages[path]

    def _listed(self, channel=""):
        by_package = defaultdict(list)
        for path, file in list(self.files.items()):
            if file.listed and channel_of(path) == channel:
                package = wheels.parts(path)[0].lower().replace("_", "-")
                by_package[package].append(path.removeprefix(channel))
        return by_package

    def _generate(self, path, by_package, channel=""):
        def within(folder, paths):
            return [p for p in paths if p.rpartition("/")[0] in ("", folder)]

        first, _, second = path.rstrip("/").partition("/")
        if first in by_package and not second:
            return self.listing(channel + p for p in by_package[first])
        folders = {p.rpartition("/")[0] for paths in by_package.values() for p in paths} - {""}
        if not first:
            others = {"": self.root_links, "stable/": ["nightly", "test", "variant"], "test/": []}
            return html(*(f"{name}/" for name in sorted({*by_package, *folders, *others[channel]})))
        if first in folders and not second:
            return html(*(f"{name}/" for name, paths in by_package.items() if within(first, paths)))
        paths = within(first, by_package.get(second, [])) if first in folders else []
        return self.listing(channel + p for p in paths) if paths else None

    def _respond(self, request, path):
        if "+" in request.raw_path:
            return refusal()
        wheel_path = path.removesuffix(".metadata")
        if file := self.files.get(wheel_path):
            if wheel_path != path:
                body = wheels.metadata(wheel_path, file.requires)
                return web.Response(body=body) if file.metadata_file else refusal()
            if request.method == "HEAD" and self.frozen_pages is not None:
                return web.Response()  # Making each wheel would slow a large index.
            body = self.content(path)
            response = _ranged(request, body)
            response.headers["ETag"] = f'"{hashlib.md5(body).hexdigest()}"'
            if file.checksum:
                response.headers["x-amz-meta-checksum-sha256"] = hashlib.sha256(body).hexdigest()
            return response
        page = None if wheel_path.endswith(".whl") else self.page(path)
        if page is None:
            return refusal()
        body = page.encode()
        headers = {"ETag": f'"{hashlib.md5(body).hexdigest()}"'}
        if request.headers.get("If-None-Match") == headers["ETag"]:
            return web.Response(status=304, headers=headers)
        return web.Response(body=body, content_type="text/html", headers=headers)

    async def _handle(self, request):
        target = unquote(request.rel_url.raw_path)
        own_path = self._path(target)
        path = target if own_path is None else own_path
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        position = len(self.seen)
        self.seen.append(Seen(request.method, path, dict(request.headers), 0))
        try:
            if self.delay:
                await asyncio.sleep(self.delay)
            response = self.fault(request, path)
            if inspect.isawaitable(response):
                response = await response
            if response is None:
                response = refusal() if own_path is None else self._respond(request, path)
            if position < len(self.seen):
                self.seen[position] = self.seen[position]._replace(status=response.status)
            return response
        finally:
            self.in_flight -= 1

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(lambda loop, context: None)  # Clients hang up on purpose.
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        port = asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        self.origin = f"{'https' if self.tls else 'http'}://127.0.0.1:{port}"
        self.url = self.origin + self.prefix
        return self

    async def _start(self):
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self.tls, backlog=512).start()
        return self._runner.addresses[0][1]

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


def _ranged(request, body):
    asked = re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers.get("Range", ""))
    if not asked:
        return web.Response(body=body, headers={"Accept-Ranges": "bytes"})
    start = int(asked[1]) if asked[1] else max(0, len(body) - int(asked[2]))
    piece = body[start : int(asked[2]) + 1 if asked[1] and asked[2] else None]
    sent = f"bytes {start}-{start + len(piece) - 1}/{len(body)}"
    return web.Response(status=206, body=piece, headers={"Content-Range": sent})
