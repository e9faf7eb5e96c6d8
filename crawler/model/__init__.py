"""The values that every layer shares.

A lookup imports most of them, so they are named tuples without postponed annotations: dataclasses
is slow to import, and a named tuple would compile each postponed annotation.
"""
