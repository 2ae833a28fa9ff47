"""The records that analyses and reports read: a built model and a result of solving it, from either engine."""
