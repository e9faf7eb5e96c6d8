"""`make demo`: crawl a simulated index on loopback into a scratch catalog, and look things up."""

import datetime as dt
import os
import shlex
import subprocess
import sys
import tempfile

from tests.support.generated import populate
from tests.support.standin import StandIn


def main(extra_arguments):
    """Any arguments are run as one more command, such as `calendar --html page.html`."""
    yesterday = dt.datetime.now(dt.UTC).date() - dt.timedelta(1)
    recent, unlisted = yesterday - dt.timedelta(2), yesterday - dt.timedelta(72)
    target = "--variant cu130 --python 3.12 --platform linux"
    commands = [
        "crawl --probe-budget 0",
        f"query --date {recent}",
        "query --date 2023-06-01",
        f"probe --date {unlisted} {target}",
        f"resolve --date {unlisted} {target} --online",
        f"diff {unlisted} {recent} {target} --package torch",
        "calendar --python 3.12 --platform linux",
    ]
    print("SIMULATED: every wheel below is made up, but for the built-in record of 2023-06-01.")
    with StandIn() as index, tempfile.TemporaryDirectory() as folder:
        populate(index, yesterday, 90)
        index.freeze()
        settings = {"CRAWLER_INDEX_URL": index.url, "CRAWLER_DB": f"{folder}/demo.db"}
        environ = {**os.environ, **settings, "no_proxy": "127.0.0.1"}
        for command in filter(None, [*map(shlex.split, commands), extra_arguments]):
            print(f"\n$ torch-nightlies {shlex.join(command)}", flush=True)
            subprocess.run([sys.executable, "-m", "crawler", *command], env=environ, check=True)
    print("\nThat was SIMULATED. `make crawl` reads the real index.")


if __name__ == "__main__":
    main(sys.argv[1:])
