"""Values that depend on the clock: the best policy up to a deadline, and models whose rates change at known moments."""
