"""Make the calendar and the index pages, for `calendar`, `serve` and `export`."""
