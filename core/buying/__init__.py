"""What can be bought, what is on its way, and the cheapest nodes for a set of pods. Concerns share it."""
