"""Buys nodes for pending pods, and follows each purchase until its node joins or its machine is gone."""
