"""Model selection: hypotheses about the motion, the zoom and the shutter, fitted alike and ranked by one score."""
