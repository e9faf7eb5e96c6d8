"""Run an install command or script, unedited, with unlisted nightlies visible to pip and uv.

The days and the variant come from the options, or else from the command and the
files that it names. It exits with the command's code, or 125 if it never ran.
"""

from __future__ import annotations

import argparse

from crawler.cli import options
from crawler.cli.output import note
from crawler.messages.absence import PROGRAM, absence_error
from crawler.model.days import describe_days
from crawler.model.errors import InputError
from crawler.model.names import local_version
from crawler.model.selection import Limit
from crawler.model.text import count
from crawler.model.variants import variant_named_by
from crawler.operations.revive import Offer, plan_offer, revive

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
    offer = plan_offer(settings, options.named_from(arguments), arguments.command)
    if not isinstance(offer, Offer):
        raise absence_error(offer)
    days = describe_days(offer.days) or "every day in the catalog"
    note(f"Offering {count(len(offer.records), 'wheel')} for {offer.variant}, of {days}.")
    code, not_offered = revive(settings, offer, arguments.command)
    for limit in dict.fromkeys(not_offered):
        note(_advice(limit, offer))
    return code


def _advice(limit: Limit, offer: Offer) -> str:
    variant = variant_named_by(local_version(limit.specifier)) or offer.variant
    if (limit in offer.pins or limit.day in offer.whole_days) and variant == offer.variant:
        return (
            f"{limit} was not offered: the index has no such wheel for {variant} on this machine."
        )

    return (
        f"{limit}, of {limit.day}, was not offered. Pass it, as in:"
        f" {PROGRAM} revive {limit} --variant {variant} -- COMMAND"
    )
