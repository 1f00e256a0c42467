"""Publishes a Kubernetes cluster's objects as events."""
