"""The Kubernetes kinds that we watch, a file for each."""
