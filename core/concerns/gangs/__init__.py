"""Pod groups, whose members start together or not at all."""
