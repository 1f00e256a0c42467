"""The agent that folds the journal into models, publishes their commands and checkpoints their rows."""
