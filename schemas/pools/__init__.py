"""Node pools: their declaration, and the events, commands and rows of buying nodes."""
