"""A cluster in memory, the faults that are run against it, and the demo's script."""
