"""Benchmark receval against other libraries and hand-written queries. See docs/performance.md."""
