from dataclasses import replace

import pytest

from receval.errors import ConfigError
from receval.stats.expressions import build_unit_summand
from receval.stats.required_sums import list_unit_sums
from receval.stats.spec import AggregationSpec
from receval.stats.units import build_unit_sql, resolve_unit_columns
from tests.support.simulated_users import get_metric

SPEC = AggregationSpec([get_metric("mrr")], [None])


def count_distinct_summands(spec):
    return len({build_unit_summand(spec, key) for key in list_unit_sums(spec)})


def test_build_unit_summand_needs_three_sums_for_a_macro_average():
    """They are the count, the sum and the sum of squares."""
    assert count_distinct_summands(SPEC) == 3


def test_build_unit_summand_keeps_every_product_of_weighted_or_clustered_terms():
    assert count_distinct_summands(replace(SPEC, has_user_weights=True)) == 6
    assert count_distinct_summands(replace(SPEC, unit="user.part_0")) == 6


def test_resolve_unit_columns_defaults_to_the_first_user_column():
    assert resolve_unit_columns(["user_id", "request"], None) == ["user_id"]
    assert resolve_unit_columns(["user_id", "request"], ["request", "userId"]) == ["user_id", "request"]


def test_resolve_unit_columns_rejects_a_column_that_is_not_part_of_the_user():
    with pytest.raises(ConfigError, match="not among the user's columns"):
        resolve_unit_columns(["user", "request"], ["household"])


def test_build_unit_sql_selects_the_fields_of_the_unit():
    assert build_unit_sql(["user", "request"], ["user", "request"]) == "user"
    assert build_unit_sql(["user", "request"], ["request"]) == "user.part_1"
