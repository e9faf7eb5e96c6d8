"""Put a nightly into the activated environment, or the one named, and check the result."""

from __future__ import annotations

import argparse

from crawler.cli import options
from crawler.cli.output import note, print_json, print_lines
from crawler.messages.diagnosis import diagnosis_json, problem_lines
from crawler.messages.installs import no_supply_error, plan_json, plan_lines, supply_notes
from crawler.operations.doctor import diagnose
from crawler.operations.install import InstallPlan, carry_out, plan_install

EXAMPLE = "2026-04-13 --dry-run"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_naming(parser, "default: the latest torch torchvision torchaudio")
    options.add_one_day(parser)
    add("--nearest", action="store_true", help="if that day has no set, take the nearest that has")
    options.add_packages_and_variants(parser)
    options.add_python_exe(parser)
    add("--dry-run", action="store_true", help="only show what would change")
    options.add_installing(parser)
    options.add_network(parser)
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    settings, named = options.settings_from(arguments), options.named_from(arguments)
    installing, is_json = options.installing_from(arguments), arguments.format == "json"
    plan = plan_install(settings, named, installing, arguments.python_exe, arguments.nearest)
    if not isinstance(plan, InstallPlan):
        raise no_supply_error(plan)
    note(*supply_notes(plan.supply))
    if not is_json:
        print_lines(plan_lines(plan))
    if arguments.dry_run:
        if is_json:
            print_json(plan_json(plan))
        return 0
    unforeseen = [change for change in carry_out(settings, plan) if change not in plan.changes]
    note(*(f"Removed {change.package} too, which owned the same files." for change in unforeseen))
    found = diagnose(settings, plan.into.executable, named)
    if is_json:
        done = plan._replace(changes=[*plan.changes, *unforeseen])
        print_json({**plan_json(done), "doctor": diagnosis_json(found)})
    else:
        print_lines(problem_lines(found))
    return int(found.has_errors)
