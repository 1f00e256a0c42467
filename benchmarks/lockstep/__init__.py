"""This tree against any commit, taking the same input in turns."""
