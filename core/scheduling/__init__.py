"""The queue of pods, and what becomes of each until it is seen bound."""
