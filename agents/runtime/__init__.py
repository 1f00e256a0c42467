"""What runs the agents: the worker, its Faust app, its partitions and its metrics."""
