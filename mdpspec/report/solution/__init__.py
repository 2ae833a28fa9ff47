"""A solution as it is printed and saved. `findings` gathers the figures, and the other modules format them."""
