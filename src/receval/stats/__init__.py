"""Point estimates, confidence intervals and hypothesis tests over per-user rows.

Spark computes sums over sampling units (`aggregation`, `resampling`). Everything else is derived from those sums with
NumPy (`estimators`, `inference`, `tables`). `summarize` connects the two halves, and `keys` is their contract.
"""
