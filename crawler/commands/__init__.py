"""One module or folder for each command, with its options, logic and sentences."""
