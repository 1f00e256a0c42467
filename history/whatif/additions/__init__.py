"""`whatif --add`: manifests, and what applying them would do to a rerun."""
