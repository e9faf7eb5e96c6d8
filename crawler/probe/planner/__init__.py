"""Deciding which unlisted wheels to ask for. Pure: it names guesses, and takes answers."""
