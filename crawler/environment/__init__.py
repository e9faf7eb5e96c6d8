"""Inspect this machine: its Pythons, packages, GPUs and processes."""
