"""Who starts and deletes the machines of node pools."""
