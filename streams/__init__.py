"""Kafka topics, the journal, event files, replay and the local broker."""
