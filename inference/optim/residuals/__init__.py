"""The cost terms of a bundle adjustment. A new constraint is a new `ResidualBlock`, listed in `problem.py`."""
