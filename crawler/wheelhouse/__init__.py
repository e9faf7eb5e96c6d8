"""A folder of wheels that is laid out as the index is."""
