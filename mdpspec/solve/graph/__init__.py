"""Analyses that depend only on the graph: SCCs, MECs, attractors and periods."""
