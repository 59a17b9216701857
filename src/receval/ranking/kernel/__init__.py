"""The match kernel: vectorized NumPy over Arrow batches, with no loop over users.

A case is one user and one objective. The kernel finds, for each model and case, the rank of each ground truth item.
It is pickled by value, so it uses nothing but NumPy, pyarrow and plain Python.
"""
