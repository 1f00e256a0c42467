"""What happened in a history and what it cost, from one pass over it."""
