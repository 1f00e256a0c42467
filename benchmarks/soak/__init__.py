"""Random kills and freezes of every role, with all concerns at work."""
