"""Indexes of claims, volumes and attachments, for the rules about them."""
