"""This machine: its Pythons, packages, GPUs and git clones, and running programs on it."""
