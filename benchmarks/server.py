"""A generated index of the real one's shape, in a process of its own."""

import argparse
import datetime as dt
import time

from aiohttp import web

from tests.support.generated import populate
from tests.support.standin import StandIn

LAST_DAY = dt.date(2026, 5, 18)
VARIANTS = ("cpu", "cu126", "cu128", "cu129", "cu130", "cu132", "xpu", "rocm7.1", "rocm7.2")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--delay-ms", type=float, default=0)
    parser.add_argument("--days", type=int, default=60)
    parser.add_argument("--listed", type=int, default=60)
    parser.add_argument("--then-listed", type=int, help="once `forget` has been asked for")
    arguments = parser.parse_args()

    def forget(_, asked):
        if asked != "forget":
            return None
        first = f"dev{LAST_DAY - dt.timedelta(arguments.then_listed):%Y%m%d}"
        index.unlist(*(p for p in index.files if "dev2" in p and p[p.index("dev2") :] < first))
        index.freeze()
        return web.Response()

    with StandIn(delay=arguments.delay_ms / 1000) as index:
        populate(index, LAST_DAY, arguments.days, arguments.listed, VARIANTS)
        for path, file in list(index.files.items()):
            file.uploaded = "2026-05-18T08:00:00Z"
            index.files[path.replace("/torch", "/other")] = file  # As many again in other packages.
        index.add(*(f"small{n}-1.{v}-py3-none-any.whl" for n in range(270) for v in range(10)))
        index.freeze()
        index.fault = forget
        print(index.url, flush=True)
        time.sleep(1800)


if __name__ == "__main__":
    main()
