"""Execute a run: materialize its rows, evaluate its gates, render its report and publish it."""
