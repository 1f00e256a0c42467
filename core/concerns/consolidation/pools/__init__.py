"""What consolidation does for the nodes of pools: budgets, replacement, expiry, drift and interruptions."""
