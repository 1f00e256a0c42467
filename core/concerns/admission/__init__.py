"""Nodes whose kubelets refuse our pods."""
