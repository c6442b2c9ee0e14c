"""Scripts that measure the figures in the docs. Run as `python -m benchmarks.NAME`."""
