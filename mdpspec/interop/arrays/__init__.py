"""Converts models to and from the arrays of NumPy, pandas, QuantEcon and pymdptoolbox."""
