"""Store runs as Parquet files, catalog tables or database tables, and find and prune them."""
