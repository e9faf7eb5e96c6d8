from pathlib import Path

import pytest

from tests.support.bisecting import CHECK, torch


@pytest.fixture
def publish(cli, index):
    def run(days, **facts):
        Path("check.py").write_text(CHECK)
        index.add(*(path for path in map(torch, days) if path not in index.files), **facts)
        cli("crawl --probe-budget 0")

    return run
