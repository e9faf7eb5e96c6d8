"""Work out what the user's arguments mean."""
