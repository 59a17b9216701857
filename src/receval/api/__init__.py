"""The public functions, and the read-only `Result` that they return."""
