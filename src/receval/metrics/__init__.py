"""The metric definitions, with one module per family. `registry.get_builtin_metrics` discovers them all."""
