"""Cassandra's `.pomdp` format, which pomdp-solve, SARSOP and most other POMDP tools read."""
