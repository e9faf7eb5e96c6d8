"""Reasons into sentences and commands. A lookup imports only `absence` and `notices`."""
