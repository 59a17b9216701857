"""Evaluate ranked lists: plan the run, match predictions to the ground truth, then check and summarize the result."""
