"""The whole control plane under seeded faults, in virtual time."""
