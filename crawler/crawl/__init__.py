"""Reading what the index says: its pages, and what is inside its wheels."""
