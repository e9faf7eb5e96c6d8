"""Probe the file host: check that known wheels exist, and find those that no page lists."""
