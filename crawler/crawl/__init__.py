"""Read the index into the catalog: its pages, and what is inside its wheels."""
