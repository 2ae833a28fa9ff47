"""Converts models to and from Gymnasium environments."""
