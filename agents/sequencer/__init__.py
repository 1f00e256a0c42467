"""The agent that fixes the order of events by appending them to the journal."""
