"""Evaluate a run against its gates, and decide which runs are comparable. Nothing here needs Spark."""
