"""A set of wheels in each output format."""

from __future__ import annotations

import json

from crawler.messages.sets import reason_of, wheel_set
from crawler.model.sets import WheelSet, comments
from crawler.model.text import plain
from crawler.resolve.outcomes import NoSet, Outcome, Resolution

SUFFIXES = {"requirements": "txt", "json": "json", "uv": "toml"}


def render(found: Resolution, form: str) -> str:
    if form == "json":
        return json.dumps(as_json(found), indent=2, default=plain) + "\n"
    return _uv_fragment(wheel_set(found)) if form == "uv" else wheel_set(found).requirements()


def as_json(outcome: Outcome) -> dict[str, object]:
    if isinstance(outcome, NoSet):
        return {
            "date": outcome.date,
            "wheels": [],
            "obstacle": outcome.obstacle,
            "blocker": outcome.package,
            "reason": reason_of(outcome),
        }
    found = wheel_set(outcome)
    return {
        "date": found.date,
        "variant": found.variant,
        "python": found.python,
        "platform": found.platform,
        "verified": found.verified,
        "warnings": found.warnings,
        "find_links": found.find_links,
        "wheels": [{**c.wheel._asdict(), "reason": c.reason} for c in found.choices],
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
    if found.find_links:
        lines += ["", "[tool.uv]", f"find-links = {json.dumps(found.find_links)}"]
    return "".join(f"{line}\n" for line in lines)
