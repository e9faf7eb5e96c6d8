import pytest

from tests.support.days import ago
from tests.support.wheels import nightly

HOSTILE = "</script><img src=x onerror=alert(1)>"


@pytest.fixture
def every_kind_of_day(cli, index):
    """Day 1 is complete, 2 unverified, 3 and 6 conflict, 4 is gone, and 5 has no build."""

    def add(back, variant="cu130", base="2.9.0", pinned=None, tags=None, **facts):
        version = f"{base}.dev{ago(pinned or back):%Y%m%d}"
        index.add(nightly(ago(back), base=base, variant=variant, tags=tags), **facts)
        vision = nightly(ago(back), "torchvision", variant=variant, tags=tags)
        index.add(vision, requires=[f"torch=={version}"])

    add(1, base="2.10.0")
    add(1, base="2.10.0", tags="cp312-cp312-win_amd64")
    add(2, metadata_file=False)
    add(3, pinned=9)
    add(4)
    add(6, requires=[f"Requires-Python: {HOSTILE}"])
    add(7)
    add(40, "cu128")
    cli("crawl --probe-budget 0")
    del index.files[nightly(ago(4))]
    cli("crawl --probe-budget 8")
