"""A Kubernetes cluster in memory, with everything that lives in one. It runs in real or in virtual time."""
