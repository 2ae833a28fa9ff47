"""Translates a resolved PRISM model and its properties into a spec."""
