"""The changelog-backed tables: their copy on disk, how a checkpoint writes them, and how they are read."""
