"""What a gridded model's solution says of the states between its points, and how much the grid matters."""
