"""What every part of the core stands on, and the wiring that puts the parts together."""
