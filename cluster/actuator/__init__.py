"""Applies commands to a Kubernetes cluster."""
