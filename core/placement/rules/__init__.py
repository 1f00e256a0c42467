"""The constraints and scores of placement, a file for each."""
