"""The totals of whole episodes: their distribution, and the mean of their worst share, which is `cvar`."""
