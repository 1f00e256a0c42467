"""What the nodes that deadreckon buys cost, and what planning them costs."""
