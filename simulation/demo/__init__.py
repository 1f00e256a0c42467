"""What happens in the demo's cluster."""
