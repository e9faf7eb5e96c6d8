"""Install a set with uv or pip, for `run`, `install` and `bisect`.

`request` reads the arguments, `sets` chooses the set, `spec` turns both into an installer's input,
and `environments` installs that, through `installer`.
"""
