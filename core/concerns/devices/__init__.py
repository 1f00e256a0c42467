"""Writes allocations to ResourceClaims, and clears those that lead nowhere."""
