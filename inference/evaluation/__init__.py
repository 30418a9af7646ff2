"""Validation errors, quality metrics and the grade of a solve."""
