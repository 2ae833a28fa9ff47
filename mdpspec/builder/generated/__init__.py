"""The engine that stores no transitions, and generates code for the Bellman backup itself."""
