"""The syntax tree: a spec as it was written, held in frozen pydantic models."""
