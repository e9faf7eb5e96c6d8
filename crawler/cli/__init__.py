"""The command line. The commands are in `commands`, and what they share is here."""
