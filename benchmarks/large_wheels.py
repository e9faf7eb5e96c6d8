"""An index of one day whose three wheels are large, in a process of its own."""

import hashlib
import os
import sys
import time
import zipfile
from pathlib import Path

from aiohttp import web

from benchmarks.server import LAST_DAY
from crawler.model.packages import CORE_PACKAGES
from tests.support.standin import StandIn
from tests.support.wheels import nightly

MEGABYTES = 800


def main(folder):
    file, block = Path(folder, "large.whl"), os.urandom(10**6)
    with zipfile.ZipFile(file, "w") as archive, archive.open("lib", "w") as member:
        for _ in range(MEGABYTES):
            member.write(block)
    with file.open("rb") as stream:
        headers = {"x-amz-meta-checksum-sha256": hashlib.file_digest(stream, "sha256").hexdigest()}
    with StandIn() as index:
        index.add(
            *(nightly(LAST_DAY, name, variant="cpu", tags="py3-none-any") for name in CORE_PACKAGES)
        )
        index.fault = lambda _, path: (
            web.FileResponse(file, headers=headers) if path in index.files else None
        )
        print(index.url, flush=True)
        time.sleep(1800)


if __name__ == "__main__":
    main(sys.argv[1])
