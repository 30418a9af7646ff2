"""The private Python environment, and the worker processes that run in it."""
