"""What `doctor` found, as a report."""

from __future__ import annotations

import re

from crawler.doctor.checks import Problem
from crawler.doctor.diagnosis import Diagnosis
from crawler.messages.gpus import describe_fit
from crawler.model.makers import built_by
from crawler.model.text import align, printable

_LABELS = {
    "version": "torch",
    "date": "Nightly of",
    "variant": "Variant",
    "maker": "Maker",
    "commit": "Commit (git_version)",
    "main_commit": "Commit on main",
    "state": "State",
    "url": "URL",
}


def diagnosis_json(found: Diagnosis) -> dict[str, object]:
    return {
        "python": found.python,
        "torch": _facts(found) or None,
        "pins": [check._asdict() for check in found.pins],
        "problems": [problem._asdict() for problem in _problems(found)],
    }


def diagnosis_lines(found: Diagnosis) -> list[str]:
    known = [(_LABELS[name], str(value)) for name, value in _facts(found).items() if value]
    lines = align([("Python", found.python), *known])
    if found.build and found.build.maker:
        lines.append(f"This torch was {built_by(found.build.maker)}, and is not a PyTorch nightly.")
    elif found.build and not found.build.date:
        lines.append("This torch is not a nightly.")
    if found.pins:
        rows = [
            (c.package, c.pinned_by, _short(c.pin), c.installed or "-", c.status)
            for c in found.pins
        ]
        lines += ["", *align([("PACKAGE", "PINNED BY", "PIN", "INSTALLED", "STATUS"), *rows])]
    return [*lines, *problem_lines(found)]


def problem_lines(found: Diagnosis) -> list[str]:
    lines = []
    for severity, message, fix in _problems(found):
        lines += ["", printable(f"{severity}: {message}"), printable(f"  {fix}")]
    return lines or ["", "No problems found."]


def _problems(found: Diagnosis) -> list[Problem]:
    if not (found.misfit and found.build):
        return found.problems
    fit, hardware, fix = found.misfit
    reason = describe_fit(found.build.variant or "", fit, hardware)
    if not fit.is_misfit:
        doubt = Problem("note", f"Cannot tell whether this torch runs on the GPU: {reason}.", fix)
        return [*found.problems, doubt]
    return [Problem("error", f"This torch cannot run on the GPU: {reason}.", fix), *found.problems]


def _facts(found: Diagnosis) -> dict[str, object]:
    if not (build := found.build):
        return {}
    return {
        "version": build.version,
        "date": build.date,
        "variant": build.variant,
        "maker": build.maker,
        "commit": build.commit,
        "main_commit": found.main_commit,
        "state": found.wheel and found.wheel.state,
        "url": found.wheel and found.wheel.url,
    }


def _short(pin: str) -> str:
    """Without extras, which the rows below it spell out."""
    return re.sub(r"^\[.*]", "", pin) or "any"
