"""The forms that solvers read: the sparse graph, the tables that name its states and actions, and the answer."""
