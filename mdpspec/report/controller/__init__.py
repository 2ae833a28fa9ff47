"""The answer for a model with hidden variables, as text, as files and as a picture."""
