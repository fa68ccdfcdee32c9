"""Benchmarks of the harness itself. scripts/benchmark_harness.sh runs them."""
