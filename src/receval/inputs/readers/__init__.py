"""Open an input as a DataFrame whose columns keep their original names."""
