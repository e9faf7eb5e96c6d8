"""Finding the nightly that changed a result."""
