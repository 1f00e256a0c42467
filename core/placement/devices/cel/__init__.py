"""Selectors of devices. Only `engine.py` imports the optional library."""
