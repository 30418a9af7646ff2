"""Rendered shots with exact ground truth, for the demo, the self-test and the tests."""
