"""Run an install command or script, unedited, with unlisted nightlies visible to pip and uv.

The days and the variant come from the options, or else from the command and the
files that it names. It exits with the command's code, or 125 if it never ran.
"""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Iterator

from crawler.cli import options
from crawler.cli.output import note
from crawler.commands.revive.diagnosis import Diagnosis, UnmetPins, diagnose
from crawler.commands.revive.run_command import CommandResult, run_with_wheels
from crawler.commands.revive.select_wheels import OfferedWheels, wheels_for_command
from crawler.model.absence import PROGRAM, absence_error
from crawler.model.days import describe_days
from crawler.model.errors import CrawlerError, InputError
from crawler.model.names import local_version, public_version
from crawler.model.requirements import Requirement
from crawler.model.text import count
from crawler.model.variants import variant_named_by
from crawler.resolver.unresolvable import reason_of

EXAMPLE = "-- sh install.sh"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_command(parser)
    options.add_naming(parser, "default: what the command names")
    options.add_selection(parser)
    options.add_hardware(parser)
    options.add_wheelhouse(parser)
    options.add_network(parser)


def run(arguments: argparse.Namespace) -> int:
    if not arguments.command:
        raise InputError(f"give the command after --, as in: {PROGRAM} revive -- sh install.sh")
    settings = options.settings_from(arguments)
    command = arguments.command
    offered = wheels_for_command(settings, options.raw_arguments_from(arguments), command)
    if offered.absence:
        error = absence_error(offered.absence)
        unmet = diagnose(settings, offered, command, "").unmet
        raise type(error)("\n".join((str(error), *_nearest(unmet))))
    days = describe_days(offered.days) or "every day in the catalog"
    note(f"Offering {count(len(offered.records), 'wheel')} for {offered.variant}, of {days}.")
    result = run_with_wheels(settings, offered, command)
    for path in result.stale_locks:
        note(
            f"Warning: {path} now names a temporary address that ended with the command, so it"
            " will not work again: do not commit it. For a lock that lasts, run"
            f" `{PROGRAM} pin` on your pyproject.toml or requirements file, and lock again"
            " without `revive`."
        )
    if result.code:
        try:
            note(
                *_explanation(diagnose(settings, offered, command, result.output), offered, result)
            )
        except CrawlerError as error:  # The exit code must stay the command's.
            note(f"Warning: the command's pins could not be checked: {error}")
    return result.code


def _explanation(
    diagnosis: Diagnosis, offered: OfferedWheels, result: CommandResult
) -> Iterator[str]:
    yield from (_advice(pin, offered) for pin in diagnosis.not_offered)
    if diagnosis.unmet:
        yield _cause(diagnosis.unmet)
        yield from _nearest(diagnosis.unmet)
    for project, package in diagnosis.own_index:
        if f"{package}==" in result.output:
            yield (
                f"{project} gives {package} an index of its own, so uv looks nowhere else, and"
                f" `revive` cannot add to it. This cures it: {PROGRAM} pin {shlex.quote(project)}"
            )
            return
    for pin in () if diagnosis.unmet else diagnosis.not_found:
        if result.was_page_read:
            pythons = ", ".join(sorted({wheel.abi for wheel in offered.wheels_for(pin)}))
            yield f"{pin} was offered, for {pythons}. Check that the command uses such a Python."
        else:
            yield (
                f"{pin} was offered, but the installer never looked. pip's --isolated, uv's own"
                " --find-links, sudo and containers all drop PIP_FIND_LINKS or UV_FIND_LINKS."
                f" `{PROGRAM} pin` writes the wheels into a requirements file instead."
            )


def _cause(unmet: UnmetPins) -> str:
    if isinstance(cause := unmet.cause, Requirement):
        _, is_nightly, digits = public_version(cause.specifier).rpartition("dev")
        if not is_nightly:
            return f"{cause} is a release, which pins a release of torch, and no nightly."
        why = "is not in the calendar" if len(digits) == 8 else f"has {len(digits)} digits, not 8"
        return f"{cause} names no nightly: the date {digits} {why}."
    verdict = "cannot be met" if cause.is_certain else "could not be met"
    return f"{' '.join(map(str, unmet.pins))} {verdict} ({cause.target}): {reason_of(cause)}."


def _nearest(unmet: UnmetPins | None) -> Iterator[str]:
    if unmet and (found := unmet.nearest):
        versions = {wheel.package: wheel.version for wheel in found.wheels}
        pins = (
            f"{name}=={versions[name] if '+' in specifier else public_version(versions[name])}"
            for name, specifier, _ in unmet.pins
        )
        claim = "match by date, unverified" if found.unverified else "work"
        yield f"The nearest pins that {claim}: {' '.join(pins)}"


def _advice(pin: Requirement, offered: OfferedWheels) -> str:
    variant = variant_named_by(local_version(pin.specifier)) or offered.variant
    if (pin in offered.pins or pin.day in offered.whole_days) and variant == offered.variant:
        return f"{pin} was not offered: the index has no such wheel for {variant} on this machine."

    return (
        f"{pin}, of {pin.day}, was not offered. Pass it, as in:"
        f" {PROGRAM} revive {pin} --variant {variant} -- COMMAND"
    )
