"""Mend the nightly pins in requirements files, constraints files and pyproject.toml.

Each file gets the URLs of its pins, so that it installs again, anywhere, without
this tool. --date and --latest move the whole set to another day.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from crawler.cli import options
from crawler.cli.output import note, print_json, print_lines
from crawler.commands.pin.files import Bump, Unmendable, apply_edits, needs_mending, plan_edits
from crawler.manifests.entries import PinOptions
from crawler.messages.edits import diff_lines, edit_json, edit_notes, unmendable_error
from crawler.model.errors import NotFoundError

EXAMPLE = "requirements.txt --latest"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="FILE", help="default: those in this folder")
    add("--date", metavar="DAY", help="move the pins to this day")
    add("--latest", action="store_true", help="move them to the newest day that works")
    options.add_variants(parser)
    options.add_pythons_and_platforms(parser)
    add("--check", action="store_true", help="write nothing; exit 1 if a file needs mending")
    add("--dry-run", action="store_true", help="only show the diff")
    options.add_hashes(parser)
    options.add_network(parser)
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    settings, selection = options.settings_from(arguments), options.selection_from(arguments)
    to = Bump(selection.first) if selection.first or arguments.latest else None
    asked = PinOptions(selection.on(None), arguments.hashes)
    edits = plan_edits(settings, arguments.paths, asked, to)
    if isinstance(edits, Unmendable):
        raise unmendable_error(edits)
    is_written = not (arguments.check or arguments.dry_run)
    if is_written:
        apply_edits(edits)
    if arguments.format == "json":
        print_json([edit_json(edit, is_written=is_written) for edit in edits])
    else:
        print_lines(line for edit in edits for line in diff_lines(edit))
    note(*(line for edit in edits for line in edit_notes(edit, is_written=is_written)))
    if arguments.check and (failing := [str(edit.path) for edit in edits if needs_mending(edit)]):
        raise NotFoundError(f"Needs mending: {', '.join(failing)}")
    return 0
