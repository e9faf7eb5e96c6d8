"""A day's installable set of wheels, worked out offline."""
