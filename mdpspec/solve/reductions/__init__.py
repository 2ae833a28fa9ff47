"""Reductions, each of which turns a model into a simpler one and carries the answer back."""
