"""Searches for a small decision tree that loses little against the optimal policy."""
