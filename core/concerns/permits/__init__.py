"""Pre-deployment checks."""
