"""The actuator that runs VMs on one host."""
