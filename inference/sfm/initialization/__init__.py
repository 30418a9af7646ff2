"""From an engine's estimate to the starting point of the refinement."""
