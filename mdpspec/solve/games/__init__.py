"""Models with an opponent or with intervals. Each is proved by two solves of an ordinary model."""
