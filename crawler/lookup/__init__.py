"""Answer from the catalog, and fetch what an answer lacks."""
