"""Where a pod fits, and where it fits best."""
