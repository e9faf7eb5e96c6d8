"""Sharing the catalog: as an index for pip and uv, and as a static site."""
