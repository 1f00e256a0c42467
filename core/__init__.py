"""The pure state machine: one model of a cluster, folded from its journal."""
