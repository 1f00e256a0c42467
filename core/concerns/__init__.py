"""The subjects that share the model. None imports another."""
