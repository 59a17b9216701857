"""NumPy implementations of the metrics that SQL cannot express efficiently.

Each function takes pandas Series that hold one array per user, and returns one float per user, which is NaN where the
metric is undefined. The functions are pickled by value, so they may use only NumPy, pandas and plain Python.
"""
