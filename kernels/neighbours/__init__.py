"""Nearest neighbours: exact searches that prune what they can."""
