from tests.support.stores import catalog_output, derby_output, output_directory, warehouse_directory

__all__ = ["catalog_output", "derby_output", "output_directory", "warehouse_directory"]
