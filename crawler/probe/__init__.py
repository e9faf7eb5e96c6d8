"""Asking whether wheels exist, and finding those that no page lists."""
