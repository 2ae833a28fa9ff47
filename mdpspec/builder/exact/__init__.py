"""Native code for states that lie between the points of a grid. Such states are never listed or stored."""
