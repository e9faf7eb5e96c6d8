"""Install a set with uv or pip, for `run`, `install` and `bisect`."""
