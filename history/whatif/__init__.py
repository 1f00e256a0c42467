"""A recorded workload, run again under other conditions."""
