"""Decide which unlisted wheels to ask for. It names guesses and takes answers, without I/O."""
