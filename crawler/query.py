"""`python -m crawler.query`, short for `python -m crawler query`."""

import sys

from crawler.cli.main import main

if __name__ == "__main__":
    sys.argv.insert(1, "query")
    sys.exit(main())
