"""Reading a past from files or a broker, and replaying, verifying or varying it. Nothing here publishes."""
