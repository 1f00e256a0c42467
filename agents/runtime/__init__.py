"""What runs the agents: the worker, its partitions, its disk and its metrics."""
