"""Computes the value of staying in an end component for ever."""
