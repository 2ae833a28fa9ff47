"""Turns the flags that generated code sets into errors and warnings."""
