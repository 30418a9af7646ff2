"""Background jobs: their plans, their inputs, running them, and importing their results."""
