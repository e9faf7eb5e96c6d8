"""One module a command. `configure(parser)` adds its options, and `run(arguments)` runs it."""
