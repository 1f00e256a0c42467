"""The web page and the read-only routes behind it."""
