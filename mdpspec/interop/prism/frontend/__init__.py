"""Reads PRISM text, resolves its names and checks its types."""
