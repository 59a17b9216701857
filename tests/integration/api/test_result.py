import pytest

import receval
from receval.execution.artifacts import RunArtifacts
from receval.execution.row_sources import LazyRowSource
from receval.schema.metadata import ScoreContribution
from tests.support.stores import build_run

ROWS = """
select *, true as evaluated from values
    (null, 1L, 'orders', 0.5d, 3d),
    ("it's", 2L, 'orders', 0.5d, 3d),
    (null, 3L, 'orders', null, 3d),
    (null, 4L, 'unweighted', 0.5d, 3d),
    (null, 5L, 'undefined', 0.5d, 3d)
    as rows(model, user, objective, recall_at_20, weight)
"""


@pytest.mark.compatibility
@pytest.mark.parametrize(("is_weighted", "expected"), [(False, [1, 2, 0, 0, None]), (True, [3, 6, 0, 0, None])])
def test_result_per_user_scales_contributions_by_model_objective_and_weight(spark, is_weighted, expected):
    run = build_run()
    factors = [(None, "orders", 2.0), ("it's", "orders", 4.0), (None, "undefined", None)]
    run.metadata.contribution = ScoreContribution(column="recall_at_20", is_weighted=is_weighted, factors=factors)
    result = receval.Result(RunArtifacts(spark, LazyRowSource(run, spark.sql(ROWS))))

    assert [row.score_contribution for row in result.per_user.collect()] == expected
