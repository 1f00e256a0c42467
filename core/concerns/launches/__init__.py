"""VM slots on hosts."""
