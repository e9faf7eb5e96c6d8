"""Choose wheels that install together, and explain the choice."""
