"""The Kubernetes watcher and actuator."""
