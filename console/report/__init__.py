"""A report's figures in words, for the terminal and as an HTML file."""
