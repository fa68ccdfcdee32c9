"""Kerf's products and attention beside Triton's. docs/reference/benchmarks.md has the method and the results."""
