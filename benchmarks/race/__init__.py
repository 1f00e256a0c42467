"""Races `deadreckon up` against kube-scheduler."""
