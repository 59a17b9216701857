"""The Spark session, SQL helpers, UDF serialization and the differences between Spark versions."""
