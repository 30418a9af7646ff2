"""The order of the stages, their caching, and the assembly of the result."""
