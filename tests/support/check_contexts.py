"""Build the arguments of the ranking checks without rows, so that their decisions run without Spark."""

from pyspark.sql import types as T

from receval.config.sources import NamedSource, Source
from receval.inputs.ids import IdType
from receval.inputs.input import Input, Inputs
from receval.ranking.checks.context import DataCheckContext
from receval.ranking.sums import build_check_sums
from receval.ranking.validation import make_plan
from receval.schema.columns import Columns
from receval.stats.keys import EVALUATED_COUNT, CounterSum, SumKey
from receval.stats.spec import AggregationSpec
from receval.stats.sums import Group, SufficientStatistics

INTEGER_IDS = IdType(T.LongType(), parses_text_as_numbers=False, has_numeric_truth=True)


def make_test_plan(**settings):
    return make_plan({"predictions": "predictions.csv", "truth": "truth.csv"} | settings)


def make_input(kind, *roles, **fields):
    """Return an input that has a user, an item and `roles`, and no DataFrame."""
    return Input(NamedSource(kind, Source(path=f"{kind}.csv")), None, frozenset({"user", "item", *roles}), **fields)


def make_inputs(models=(None,), predictions=None, truth=None, user_column="user", **side_inputs):
    return Inputs(
        models=dict.fromkeys(models, predictions or make_input("predictions", "score")),
        truth=truth or make_input("truth"),
        side_inputs=side_inputs,
        user_types=[INTEGER_IDS],
        item_type=INTEGER_IDS,
        user_column_names=[user_column],
        item_column_name="item",
    )


def make_spec(plan, inputs, **fields):
    models = list(inputs.models)
    baseline = plan.settings.baseline or models[0]
    return AggregationSpec(plan.metrics, models, baseline, segments=plan.settings.segment_names, **fields)


def make_context(sums_by_group, inputs=None, **settings):
    """Return a context with the sums of each group or model. A sum is keyed by a SumKey or by a counter."""
    inputs = inputs or make_inputs()
    plan = make_test_plan(**settings)
    spec = make_spec(plan, inputs)
    columns = [Columns.HISTORY_SIZE] if "history" in inputs.side_inputs else []
    statistics = SufficientStatistics({EVALUATED_COUNT, *build_check_sums(columns, [], spec)})
    for group, sums in sums_by_group.items():
        keyed_sums = {key if isinstance(key, SumKey) else CounterSum(key): value for key, value in sums.items()}
        statistics.keys.update(keyed_sums)
        statistics.add_sums(group if isinstance(group, Group) else Group(group, None), keyed_sums)
    return DataCheckContext(inputs, plan, spec, None, statistics)
