"""Availability by day, for the terminal and as a web page."""
