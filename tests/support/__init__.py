"""A stand-in for the index, for the tests, the demo and the benchmark."""
