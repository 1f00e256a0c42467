"""What is stored: entries, rows and checkpoints, their versions, and how older ones are read."""
