"""Show the catalog: the calendar, its web page, and the listings of `serve` and `export`."""
