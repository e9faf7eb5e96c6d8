"""The command line: the entry point, and the options and output that commands share."""
