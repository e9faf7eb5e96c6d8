"""Put a nightly or a release into the activated or named environment, and check the result."""

from __future__ import annotations

import argparse

from crawler.cli import options
from crawler.cli.output import note, print_json, print_lines
from crawler.commands.install.apply import apply_plan, check_after
from crawler.commands.install.plan import plan_install
from crawler.commands.install.report import (
    plan_json,
    plan_lines,
    plan_warnings,
    state_of,
    unplanned_note,
)
from crawler.doctor.diagnosis import diagnosis_json, problem_lines
from crawler.install.sets import set_notes
from crawler.model.errors import CrawlerError

EXAMPLE = "2026-04-13 --dry-run"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_naming(parser, "default: the latest torch torchvision torchaudio")
    options.add_channel(parser)
    options.add_one_day(parser)
    add("--nearest", action="store_true", help="if that day has no set, take the nearest that has")
    options.add_packages_and_variants(parser)
    options.add_python_exe(parser)
    add("--dry-run", action="store_true", help="only show what would change")
    options.add_installing(parser)
    options.add_network(parser)
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    settings, raw = options.settings_from(arguments), options.raw_arguments_from(arguments)
    is_json = arguments.format == "json"
    plan = plan_install(settings, raw, arguments.python_exe, arguments.nearest)
    note(*set_notes(plan.resolved))
    if is_json:
        note(*plan_warnings(plan))  # The JSON comes only once everything has changed.
    else:
        print_lines(plan_lines(plan))
    if arguments.dry_run:
        if is_json:
            print_json(plan_json(plan))
        return 0
    try:
        unplanned = apply_plan(settings, plan)
    except KeyboardInterrupt as interrupt:
        note(f"Stopped. {state_of(plan.into)}")
        return 128 + next(iter(interrupt.args), 2)
    except CrawlerError as error:
        error.args = (f"{error}\n{state_of(plan.into)}",)
        raise
    note(*map(unplanned_note, unplanned))
    found = check_after(settings, plan, raw)
    if is_json:
        done = plan._replace(changes=[*plan.changes, *unplanned])
        print_json({**plan_json(done), "doctor": diagnosis_json(found)})
    else:
        print_lines(problem_lines(found))
    return int(found.has_errors)
