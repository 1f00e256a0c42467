"""Kafka in memory: the log, consumer groups and changelog-backed tables, for the simulation and for tests."""
