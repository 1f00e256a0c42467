"""Emptying and removing nodes whose pods fit elsewhere."""
