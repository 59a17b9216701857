"""Event logs that go through a split or a baseline before they are evaluated."""

import receval
from tests.support.helpers import get_metric_values, make_table


def test_evaluate_excludes_and_counts_the_returns_of_a_split():
    events = make_table(
        "user item Quantity date",
        (1, "A", 3, "2026-01-01"),
        (1, "A", -3, "2026-01-09"),
        (1, "B", 1, "2026-01-09"),
        (2, "B", 1, "2026-01-01"),
    )
    split = receval.split(events, at="2026-01-05")
    result = receval.evaluate(truth=split, baselines=["repeat"], metrics=["hit_rate@1"], report=False)
    assert get_metric_values(result) == {"hit_rate@1": 0.0}
    assert result.quality["truth_returns"] == 1


def test_evaluate_fits_baselines_on_parallel_event_lists():
    header = "uid item_id timestamp played_ratio_pct"
    result = receval.evaluate(
        make_table("uid items", (1, [1, 4, 3])),
        make_table(header, (1, [3, 4], [25, 30], [100, 3])),
        ["mrr"],
        columns={"relevance": "played_ratio_pct"},
        min_relevance=50,
        history=make_table(header, (1, [1, 2], [5, 10], [100, 3]), (2, [3], [15], [100])),
        exclude_seen=True,
        baselines=["popular", "repeat"],
        date="2026-12-01",
        report=False,
    )
    assert get_metric_values(result, model="popular") == {"mrr": 1}
    assert result.summary["value"][0] == 0.5
