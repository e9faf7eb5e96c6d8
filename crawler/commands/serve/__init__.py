"""Serve all of history as an index for pip and uv, with the calendar as its front page.

BASE/whl/nightly/cu128/    every day
BASE/2025-11-01/cu128/     the index as it was at the end of that day
BASE/whl/cu128/            releases, and BASE/whl/test/cu128/ their candidates
BASE/cu128/links.html      for --find-links
"""

from __future__ import annotations

import argparse

from crawler.cli import options
from crawler.cli.output import note, print_lines
from crawler.commands.serve.server import Listening, Server
from crawler.workers import run_until_stopped

EXAMPLE = "--wheelhouse wheelhouse"


def configure(parser: argparse.ArgumentParser) -> None:
    add, port = parser.add_argument, options.whole_number(0, 65535)
    add("--host", default="127.0.0.1", metavar="H", help="default: %(default)s")
    add("--port", type=port, default=8080, metavar="N", help="default: %(default)s; 0 for any")
    options.add_wheelhouse(parser, "serve the wheels that are kept here")


def run(arguments: argparse.Namespace) -> int:
    server = Server(options.settings_from(arguments))
    run_until_stopped(server.serve(arguments.host, arguments.port, _announce))
    return 0


def _announce(listening: Listening) -> None:
    if not listening.is_loopback:
        note("Warning: there is no login. Anyone who reaches this port can read everything.")
    print_lines([listening.url])
