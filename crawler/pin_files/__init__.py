"""Users' own requirements files and uv projects: reading their pins, and editing them in place."""
