"""Converts models to and from the formats of other tools."""
