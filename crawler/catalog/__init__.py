"""All SQL. Reading needs only the standard library; writing goes through aiosqlite."""
