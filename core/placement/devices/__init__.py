"""Which devices a pod would get on which node."""
