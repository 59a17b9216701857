"""Reject a result that would look plausible and be wrong.

The main pass only counts symptoms. The queries in this package run after a symptom was counted, to name its cause.
"""
