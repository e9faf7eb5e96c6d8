"""Read what users hand us: requirements files, lock files, logs and other pasted text."""
