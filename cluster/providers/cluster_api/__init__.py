"""Buys machines by scaling the MachineDeployments of Cluster API."""
