"""Each frozen run was written by the first release of its format, and must open in every later release."""

import pytest

import receval
from receval.schema.metadata import FORMAT_VERSION
from tests.support.frozen_runs import FORMAT_2, FROZEN_RUNS
from tests.support.helpers import approx, collect_per_user, get_metric_values

# Only the first and the latest format are also opened on the other Spark versions.
FORMAT_VERSIONS = [
    pytest.param(1, marks=pytest.mark.compatibility),
    *range(2, FORMAT_VERSION),
    pytest.param(FORMAT_VERSION, marks=pytest.mark.compatibility),
]


@pytest.mark.parametrize("version", FORMAT_VERSIONS)
def test_load_opens_every_format(version):
    output = FROZEN_RUNS / f"format-{version}"

    result = receval.load(output)

    assert result.score == approx({"old": 0.4, "new": 0.6})
    assert get_metric_values(result, model="old", objective="orders")["mrr@2"] == 0.25
    assert collect_per_user(result).groupby("model")["score_contribution"].sum().to_dict() == approx(result.score)
    assert result.hits.count() == 8
    assert result.ranked.count() == 10
    for table in (result.comparisons, result.segments, result.segment_comparisons, result.funnel, result.gates):
        assert len(table) > 0
    assert len(result.explain(1).metrics) == 2
    assert "new" in result.report().html
    assert len(receval.history(output)) == len(result.summary)


@pytest.mark.compatibility
def test_load_opens_the_items_and_report_of_format_2():
    result = receval.load(FORMAT_2)

    assert get_metric_values(result) == approx({"recall@2": 0.6, "mrr@2": 0.6})
    assert collect_per_user(result)["recall_at_2"].sum() == 120
    item_counts = {row.title: (row.shown, row.truth, row.hits) for row in result.items.collect()}
    assert item_counts == {"Kettle": (120, 200, 120), "Mug": (200, 0, 0), "Teapot": (80, 0, 0)}
    segments = result.segments[result.segments["metric"] == "recall@2"]
    assert segments.set_index("segment_value")["users"].to_dict() == {"DE": 100, "FR": 100}
    assert [gate["status"] for gate in result.gates] == ["passed", "skipped"]
    assert "recall@2" in result.to_markdown()
    assert result.report().html == next(FORMAT_2.glob("reports/*/report.html")).read_text(encoding="utf-8")
