"""Timings against the ways users have today. Run `python -m benchmarks --help`."""
