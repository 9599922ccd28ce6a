"""Workloads and their costs. Run `python -m benchmarks --help`."""
