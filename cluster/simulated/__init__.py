"""A cluster in memory that obeys commands, with seeded delays and failures."""
