"""Extends a gridded model's solution to the states between its points, and estimates how much the grid matters."""
