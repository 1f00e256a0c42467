"""Measurements, run by hand. None of them is a test."""
