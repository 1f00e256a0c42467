"""The Faust app: sequencer, decider and their tables."""
