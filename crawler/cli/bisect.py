"""Find the nightly that changed a command's result.

bisect --good D --bad D --variant V -- COMMAND...   exit 0 is good, 125 skip, the rest bad
bisect start --good D --bad D --variant V           test by hand, then answer with:
bisect good | bad | skip
"""

from __future__ import annotations

import argparse
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast, get_args

import filelock

from crawler.bisect.preparation import prepare
from crawler.bisect.report import Report
from crawler.bisect.runner import Runner, search_of
from crawler.bisect.search import Verdict
from crawler.bisect.state import MANUAL, Question, State, Step
from crawler.catalog.reader import Reader
from crawler.catalog.storage import catalog_path
from crawler.cli import options
from crawler.cli.explain import check_names
from crawler.cli.output import PROGRAM, note, print_json, print_lines
from crawler.cli.set_formats import as_json
from crawler.crawl.run import RunSettings
from crawler.environment.private import find_uv
from crawler.errors import CannotTellError, InputError
from crawler.formats.selectors import parse_date, parse_package, parse_several
from crawler.formats.target import one_target, running_platform
from crawler.formats.text import count
from crawler.resolve.resolver import Resolver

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
    settings = RunSettings(catalog_path(arguments.db), arguments.index_url)
    work_dir = arguments.work_dir.expanduser().absolute()
    question = _question(arguments) if action in (None, "start") else None
    if question:
        prepare(settings, question, note)
    elif not State.exists(work_dir / MANUAL):
        raise InputError(f"no bisection was started in {work_dir}: run `{PROGRAM} bisect start`")
    folder = work_dir / (question.name if question else MANUAL)
    with _locked(folder), Reader(settings.db) as reader:
        state = _state(folder, question, arguments.restart)
        resolver = Resolver(reader, state.question.target, state.question.packages)
        if not action:
            runner = Runner(state, resolver, _uv(arguments.installer), note)
            runner.announce(settings)
            runner.run()
        elif not _step_by_hand(state, resolver, action, arguments.format):
            return 0
        report = Report(state, search_of(state, resolver), resolver)
    if arguments.format == "json":
        print_json(report.as_json())
    else:
        print_lines(report.as_lines())
    return 0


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
    with Reader(arguments.db) as reader:
        check_names(reader, selection)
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


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        if not folder.exists():
            folder.mkdir(parents=True)
            (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise InputError(f"cannot use {folder}: {error.strerror}") from None
    try:
        with filelock.FileLock(folder / "lock", blocking=False):
            yield
    except filelock.Timeout:
        raise CannotTellError(f"Another bisection is running in {folder}.") from None


def _state(folder: Path, question: Question | None, restart: bool) -> State:
    saved = None if restart and question else State.load(folder)
    if saved and question in (None, saved.question):
        return saved
    if not question:
        raise InputError(f"no bisection was started in {folder.parent}")
    if saved and saved.asked and saved.steps:
        raise InputError(f"another bisection is under way in {folder}; --restart replaces it")
    return State(folder, question)


def _uv(installer: str | None) -> str | None:
    uv = None if installer == "pip" else find_uv()
    if installer == "uv" and not uv:
        raise InputError("uv is not on PATH")
    return uv


def _step_by_hand(state: State, resolver: Resolver, action: str, form: str) -> bool:
    """Take the verdict, and print the next day's requirements. True once none is left."""
    if action in get_args(Verdict):
        if not state.asked:
            raise InputError(f"no day awaits a verdict; `{PROGRAM} bisect status` has the report")
        state.steps[state.asked] = Step(cast(Verdict, action))
        note(f"{state.asked} is {action}.")
    search = search_of(state, resolver)
    state.asked = search.next_day()
    state.save()
    if not state.asked:
        note(f"Finished. `{PROGRAM} bisect status` prints the report again.")
        return True
    found = resolver.require(state.asked)
    if form == "json":
        print_json({"next": found.date, "steps_left": search.steps_left(), **as_json(found)})
    else:
        print_lines(found.requirements().splitlines())
    note(
        *found.warnings,
        f"Test {found.date}, then run `{PROGRAM} bisect good`, `bad` or `skip`."
        f" About {count(search.steps_left(), 'step')} left.",
    )
    return False
