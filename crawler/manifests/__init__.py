"""Read and rewrite users' files."""
