"""Find the nightly that changed a command's result.

bisect --good D --bad D --variant V -- COMMAND...   exit 0 is good, 125 skip, the rest bad
bisect start --good D --bad D --variant V           test by hand, then answer with:
bisect good | bad | skip
"""

from __future__ import annotations

import argparse
import hashlib
from pathlib import Path

from crawler.bisect.report import BisectReport
from crawler.bisect.session import NextDay, bisect_automatically, go_on_by_hand, start_by_hand
from crawler.bisect.state import Question
from crawler.cli import options
from crawler.cli.output import note, print_json, print_lines
from crawler.formats.selectors import parse_date, parse_package, parse_several
from crawler.messages.absence import PROGRAM
from crawler.messages.set_formats import as_json
from crawler.messages.sets import warnings_of, wheel_set
from crawler.model.errors import InputError
from crawler.model.target import one_target, running_platform
from crawler.model.text import count

_ACTIONS = ("start", "good", "bad", "skip", "status")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    parser.set_defaults(command=[])
    add("action", nargs="?", metavar="|".join(_ACTIONS), help="for testing by hand")
    add("--good", metavar="DAY", help="a day on which the command succeeds")
    add("--bad", metavar="DAY", help="a day on which it fails")
    add("--find-fix", action="store_true", help="find the first good day; --bad is the earlier")
    options.add_variants(parser)
    options.add_pythons_and_platforms(parser)
    add("--with", dest="companions", action="append", metavar="PACKAGE", help="beside torch")
    add("--requirements", type=Path, metavar="FILE", help="other packages, held at one version")
    add("--repeat", type=options.whole_number(1), default=1, metavar="N", help="runs on each day")
    add("--timeout", type=options.seconds, metavar="S", help="for each run of the command")
    add("--on-timeout", choices=("bad", "skip"), default="bad", help="default: %(default)s")
    add("--installer", choices=("uv", "pip"), help="default: uv if present")
    add(
        "--work-dir",
        type=Path,
        default=Path(".torch-bisect"),
        metavar="DIR",
        help="default: %(default)s",
    )
    add("--restart", action="store_true", help="forget saved verdicts")
    options.add_index_url(parser)
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    action = arguments.action and arguments.action.lower()
    if action not in (None, *_ACTIONS) or bool(action) == bool(arguments.command):
        raise InputError(f"give a command after --, or else one of: {', '.join(_ACTIONS)}")
    settings, restart = options.settings_from(arguments), arguments.restart
    work_dir = arguments.work_dir.expanduser().absolute()
    step: NextDay | BisectReport
    if not action:
        question, installer = _question(arguments), arguments.installer
        step = bisect_automatically(
            settings, question, work_dir, restart=restart, installer=installer, say=note
        )
    elif action == "start":
        step = start_by_hand(settings, _question(arguments), work_dir, restart=restart, say=note)
    else:
        step = go_on_by_hand(settings, work_dir, None if action == "status" else action, note)
    if isinstance(step, NextDay):
        _show_next(step, arguments.format)
        return 0
    if action:
        note(f"Finished. `{PROGRAM} bisect status` prints the report again.")
    if arguments.format == "json":
        print_json(step.as_json())
    else:
        print_lines(step.as_lines())
    return 0


def _show_next(step: NextDay, form: str) -> None:
    found, steps_left = step
    if form == "json":
        print_json({"next": found.date, "steps_left": steps_left, **as_json(found)})
    else:
        print_lines(wheel_set(found).requirements().splitlines())
    note(
        *warnings_of(found),
        f"Test {found.date}, then run `{PROGRAM} bisect good`, `bad` or `skip`."
        f" About {count(steps_left, 'step')} left.",
    )


def _question(arguments: argparse.Namespace) -> Question:
    if arguments.good is None or arguments.bad is None:
        raise InputError("give --good and --bad")
    good, bad = parse_date(arguments.good), parse_date(arguments.bad)
    if good == bad:
        raise InputError(f"--good and --bad are both {good}")
    if (bad < good) != arguments.find_fix:
        order = "before" if bad < good else "after"
        advice = "add --find-fix to look for a fix" if bad < good else "--find-fix needs it before"
        raise InputError(f"--bad {bad} is {order} --good {good}: {advice}")
    packages = parse_several(["torch", *(arguments.companions or [])], parse_package)
    selection = options.selection_from(arguments)._replace(packages=packages)
    target = one_target(selection)
    if arguments.command and target.platform.machine != running_platform().machine:
        raise InputError(
            f"{target.platform} is not this machine: use `bisect start`, and test there"
        )

    path = arguments.requirements and arguments.requirements.expanduser().absolute()
    try:
        digest = path and hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return Question(
        good=str(good),
        bad=str(bad),
        variant=target.variant,
        python=str(target.python),
        platform=str(target.platform),
        packages=list(packages),
        command=arguments.command,
        requirements=path and str(path),
        requirements_sha256=digest,
        repeat=arguments.repeat,
        timeout=arguments.timeout,
        on_timeout=arguments.on_timeout,
    )
