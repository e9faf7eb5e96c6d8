"""`--to-commit`: go on from two builds to the commit, by laying Python over binaries."""
