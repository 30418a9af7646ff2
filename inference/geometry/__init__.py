"""Rotations, Sim(3), camera models, minimal solvers and image sampling. Conventions: docs/formats.md."""
