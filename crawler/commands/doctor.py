"""Report which nightly or release is installed, and check its pins. It never imports torch."""

from __future__ import annotations

import argparse

from crawler.cli import options
from crawler.cli.output import print_json, print_lines
from crawler.doctor.diagnosis import diagnose, diagnosis_json, diagnosis_lines

EXAMPLE = "--python-exe .venv"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_python_exe(parser)
    options.add_hardware(parser)
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    settings, raw = options.settings_from(arguments), options.raw_arguments_from(arguments)
    found = diagnose(settings, arguments.python_exe, raw)
    if arguments.format == "json":
        print_json(diagnosis_json(found))
    else:
        print_lines(diagnosis_lines(found))
    return int(found.has_errors)
