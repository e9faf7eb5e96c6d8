"""A full disk, for a child process."""

import resource


def full_at(size):
    """A `preexec_fn`. A limit on file size fails writes as a full disk does, without privileges."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
