"""Draws a small model as a graph of its states, actions and outcomes."""
