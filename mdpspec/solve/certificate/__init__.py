"""The trusted code: every error bound is derived here, from values that are only claimed. It imports no search.

docs/background/bounds.md gives the arguments, and says what else a bound rests on.
"""
