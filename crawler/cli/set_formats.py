"""A set of wheels in each output format."""

from __future__ import annotations

import json

from crawler.cli.output import plain
from crawler.resolve.sets import NoSet, WheelSet, comments

SUFFIXES = {"requirements": "txt", "json": "json", "uv": "toml"}


def render(found: WheelSet, form: str) -> str:
    if form == "json":
        return json.dumps(as_json(found), indent=2, default=plain) + "\n"
    return _uv_fragment(found) if form == "uv" else found.requirements()


def as_json(outcome: WheelSet | NoSet) -> dict[str, object]:
    if isinstance(outcome, NoSet):
        return {
            "date": outcome.date,
            "wheels": [],
            "obstacle": outcome.obstacle,
            "blocker": outcome.package,
            "reason": outcome.reason,
        }
    return {
        "date": outcome.date,
        "variant": outcome.variant,
        "python": outcome.python,
        "platform": outcome.platform,
        "verified": outcome.verified,
        "warnings": outcome.warnings,
        "wheels": [{**c.wheel._asdict(), "reason": c.reason} for c in outcome.choices],
    }


def _uv_fragment(found: WheelSet) -> str:
    lines = [
        *comments(found),
        "[project]",
        f'requires-python = "=={found.python.removesuffix("t")}.*"',
        "dependencies = [",
        *(f'    "{wheel.package}",' for wheel in found.wheels),
        "]",
        "",
        "[tool.uv.sources]",
        *(f"{wheel.package} = {{ url = {json.dumps(wheel.url)} }}" for wheel in found.wheels),
    ]
    return "".join(f"{line}\n" for line in lines)
