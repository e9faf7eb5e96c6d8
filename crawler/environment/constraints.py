"""The constraints files that an installer would apply unasked."""

from __future__ import annotations

import ast
import os
import re
import subprocess
import sys


def standing_constraints(uv: str | None) -> list[str]:
    """Paths or URLs."""
    if uv:
        return os.environ.get("UV_CONSTRAINT", "").split()
    if given := os.environ.get("PIP_CONSTRAINT"):
        return given.split()
    ask = [sys.executable, "-m", "pip", "config", "list"]
    listed = os.fsdecode(subprocess.run(ask, stdin=subprocess.DEVNULL, capture_output=True).stdout)
    values = dict(re.findall(r"^(global|install)\.constraint=('.*')", listed, re.MULTILINE))
    return str(ast.literal_eval(values.get("install") or values.get("global") or "''")).split()
