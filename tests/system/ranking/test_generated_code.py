"""The size of the generated Java methods, for the inputs and settings that the integration tests omit."""

import pytest

from tests.support.query_plans import measure_method_sizes, write_plan_inputs


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    return write_plan_inputs(tmp_path_factory.mktemp("plans"))


@pytest.mark.parametrize(
    ("shape", "extension", "uses_all_features"),
    [
        ("typed rows", "csv", False),
        ("lists", "parquet", False),
        ("lists", "csv", False),
        ("typed rows", "parquet", True),
        ("typed rows", "csv", True),
        ("lists", "parquet", True),
        ("lists", "csv", True),
    ],
)
def test_pipeline_generates_methods_that_the_jvm_compiles(
    configurable, input_directory, shape, extension, uses_all_features
):
    sizes = measure_method_sizes(configurable, input_directory, shape, extension, uses_all_features)
    assert 0 < min(sizes) <= max(sizes) < 8000, sizes
