"""Why the model decided as it did, recomputed on demand."""
