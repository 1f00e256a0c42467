"""Space for DaemonSet pods that wait for their node."""
