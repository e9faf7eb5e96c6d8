"""A full disk, for a child process."""

import os
import resource


def full_at(size):
    """A `preexec_fn`. A limit on file size fails writes as a full disk does, without privileges."""

    def limit():
        os.environ["PYTHONDONTWRITEBYTECODE"] = "1"  # Or it would leave its bytecode cut short.
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return limit
