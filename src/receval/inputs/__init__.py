"""Read the inputs, infer their schemas, and convert them to common column names, shapes and id types."""
