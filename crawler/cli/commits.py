"""Map nightlies to PyTorch commits.

--repo reads the nightly branch of a local clone into the catalog; --date looks a day up;
--contains finds the first nightly that has a commit.
"""

from __future__ import annotations

import argparse
import datetime as dt

from crawler.catalog.commits import candidate_commits, commits_of, store_cuts
from crawler.catalog.reader import Reader
from crawler.catalog.storage import catalog_path
from crawler.cli import online, options
from crawler.cli.output import PROGRAM, note, print_json, print_lines
from crawler.environment.clone import Clone
from crawler.errors import CannotTellError, CrawlerError, InputError, NotFoundError
from crawler.formats.commits import Cut
from crawler.formats.days import each_day
from crawler.formats.names import parse_wheel_path
from crawler.formats.selectors import Selection, parse_date
from crawler.formats.target import one_target
from crawler.formats.text import align, count
from crawler.model import ONE_DAY, Gaps, utc_today
from crawler.resolve.resolver import Resolver
from crawler.resolve.sets import in_doubt

_WHEELS_TO_TRY = 3


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--repo", metavar="PATH", help="a clone of pytorch/pytorch")
    question = parser.add_mutually_exclusive_group()
    question.add_argument("--date", metavar="DAY", help="show that nightly's commits")
    question.add_argument("--contains", metavar="REV", help="a commit; needs --repo")
    options.add_packages_and_variants(parser)
    options.add_pythons_and_platforms(parser)
    online.add_online(parser)
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    selection = options.selection_from(arguments)
    if arguments.repo is None and arguments.date is None:
        raise InputError("give --repo PATH, --date DAY, or --repo PATH with --contains REV")
    if arguments.repo is not None:
        clone = Clone(arguments.repo)
        cuts = clone.cuts()
        _store(arguments, cuts)
        if arguments.contains is not None:
            _contains(arguments, selection, clone, cuts)
        elif arguments.date is None:
            _report_reading(arguments, clone, cuts)
    if arguments.date is not None:
        _day(arguments, selection._replace(packages=("torch",)), parse_date(arguments.date))
    return 0


def _store(arguments: argparse.Namespace, cuts: list[Cut]) -> None:
    from crawler.catalog.writer import open_writer
    from crawler.crawl.workers import run_until_stopped

    async def store() -> None:
        async with open_writer(catalog_path(arguments.db)) as writer, writer.transaction():
            await store_cuts(writer, cuts)

    try:
        run_until_stopped(store())
    except CannotTellError as error:
        if arguments.contains is None:  # That answer needs only the clone.
            raise
        note(f"The branch was not stored: {error}")


def _report_reading(arguments: argparse.Namespace, clone: Clone, cuts: list[Cut]) -> None:
    if arguments.format == "json":
        print_json({"commits": len(cuts), "from": cuts[0].day, "to": cuts[-1].day})
    else:
        print_lines(
            [f"Read {count(len(cuts), 'nightly commit')}, {cuts[0].day} to {cuts[-1].day}."]
        )
    if clone.is_shallow:
        note(f"The clone is shallow, so older ones are missing. Try: {clone.how_to_update}")


def _day(arguments: argparse.Namespace, selection: Selection, day: dt.date) -> None:
    torch = Selection(day, day, ("torch",))

    def find_gaps(reader: Reader, gaps: Gaps) -> None:
        if not reader.records(torch) and not reader.coverage(torch).covers(day):
            gaps.packages.add("torch")

    if arguments.online:
        online.go_online(arguments, next(iter(selection.variants), "cpu"), find_gaps)
    with Reader(arguments.db) as reader:
        records = reader.records(selection) or reader.records(torch)
        is_covered = reader.coverage(torch).covers(day)
    if arguments.online and (usable := [r.path for r in records if r.wheel.state != "gone"]):
        _read_from_wheel(arguments, day, usable)
    with Reader(arguments.db) as reader:
        nightly, main = commits_of(reader, day)
        if len(candidate_commits(reader, day)) > 1:
            note("The branch was cut twice that day, and this is the later; --online asks a wheel.")
    if not nightly and is_covered and not records:
        raise NotFoundError(f"No torch was built on {day}, and no commit is known for it.")
    if not nightly:
        raise CannotTellError(
            f"Cannot tell: no commit is known for {day}. Read a wheel with --online,"
            f" or an up-to-date clone: {PROGRAM} commits --repo PATH"
        )
    if arguments.format == "json":
        print_json({"date": day, "nightly": nightly, "main": main})
    else:
        print_lines(align([("nightly branch", nightly), ("main", main or "not known")]))
    if not main:
        note(f"main's commit is in that commit's title. Try: {PROGRAM} commits --repo PATH")


def _read_from_wheel(arguments: argparse.Namespace, day: dt.date, paths: list[str]) -> None:
    from crawler.crawl.run import RunSettings
    from crawler.crawl.wheel_facts import read_built_commit
    from crawler.crawl.workers import run_until_stopped

    spread = paths[:: max(1, len(paths) // _WHEELS_TO_TRY)][:_WHEELS_TO_TRY]
    settings = RunSettings(catalog_path(arguments.db), arguments.index_url)
    try:
        run_until_stopped(
            read_built_commit(settings, day, list(filter(None, map(parse_wheel_path, spread))))
        )
    except CannotTellError as error:
        note(str(error))


def _contains(
    arguments: argparse.Namespace, selection: Selection, clone: Clone, cuts: list[Cut]
) -> None:
    commit = clone.commit_of(arguments.contains.strip())
    mains = clone.full_hashes(cut.main for cut in cuts)
    having = clone.descendants(commit, [*mains.values(), cuts[-1].nightly])
    hits = [cut for cut in cuts if mains.get(cut.main) in having or cut.nightly in having]
    with Reader(arguments.db) as reader:
        if not hits:
            raise _why_none(
                reader, clone, commit, cuts[-1], len(mains) < len({c.main for c in cuts})
            )
        first = hits[0]
        earlier = cuts[: cuts.index(first)]
        if clone.is_shallow or (earlier and earlier[-1].main not in mains):
            raise CannotTellError(
                f"Cannot tell: the nightly of {first.day} has {commit[:12]}, but this clone lacks"
                f" the history to show that none before it does. Try: {clone.how_to_update}"
            )
        installs = _first_installable(reader, selection, hits) if selection.variants else None
    if arguments.format == "json":
        print_json(
            {
                "commit": commit,
                "first_nightly": first.day,
                "nightly": first.nightly,
                "main": first.main,
                "first_installable": installs,
            }
        )
    else:
        rows = [
            ("First nightly", str(first.day)),
            ("nightly branch", first.nightly),
            ("main", first.main),
        ]
        rows += [("First that installs", str(installs or "none known"))] * bool(selection.variants)
        print_lines(align(rows))
    if not selection.variants:
        note("Add --variant to learn the first one that installs.")


def _why_none(
    reader: Reader, clone: Clone, commit: str, last: Cut, lacks_mains: bool
) -> CrawlerError:
    torch = Selection(packages=("torch",))
    coverage = reader.coverage(torch)
    is_current = (reader.edge_day(torch, newest=True) or last.day) <= last.day and all(
        map(coverage.covers, each_day(last.day + ONE_DAY, utc_today() - ONE_DAY))
    )
    message = f"nightly up to {last.day} has {commit[:12]}"
    if is_current and not clone.is_shallow and not lacks_mains:
        return NotFoundError(f"No {message}.")
    return CannotTellError(
        f"Cannot tell: no {message} in this clone, but it is shallow or may be out of date."
        f" Try: {clone.how_to_update}"
    )


def _first_installable(reader: Reader, selection: Selection, hits: list[Cut]) -> dt.date | None:
    packages = tuple(dict.fromkeys(("torch", *selection.packages)))
    resolver = Resolver(reader, one_target(selection), packages)
    # Of a day's two cuts, only one may have the commit; then the wheel has to say which it is.
    having = {cut.nightly for cut in hits}
    days = sorted({cut.day for cut in hits})
    days = [day for day in days if having.issuperset(candidate_commits(reader, day))]
    found = resolver.first_working(days)
    passed = (resolver.on(day) for day in days if not found or day < found)
    if doubt := next(in_doubt(passed), None):
        note(f"An earlier one may install: {doubt.reason}. Try: {doubt.remedy}")
    return found
