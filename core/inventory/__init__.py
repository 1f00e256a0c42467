"""What exists in the cluster, and what is charged to each node."""
