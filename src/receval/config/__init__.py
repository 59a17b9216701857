"""The settings of a job, and their validation. Nothing here starts Spark.

The docstring under each field is its description in the manual's settings reference.
"""
