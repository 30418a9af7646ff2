"""The similarity from the solver to the world: gravity, heading, scale and origin."""
