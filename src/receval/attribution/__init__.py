"""Attribute the change of a metric between two runs, which have different ground truth, to its causes.

Only `queries` uses Spark. The other modules work on the small tables that it collects.
"""
