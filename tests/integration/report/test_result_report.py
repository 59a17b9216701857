"""What an evaluation passes to the report. The report's own logic has unit tests."""

import re

import pandas as pd
import pytest

import receval
from receval.ranking.curves import compute_curves
from receval.schema.metadata import RankingMetadata
from receval.schema.run import Run
from tests.support.helpers import approx, get_metric_values, make_random_rows, make_table

USERS = range(200)


def test_report_curves_pass_through_the_metrics():
    result = receval.evaluate(*make_random_rows(2), ["precision@3", "recall@3", "hit_rate@3", "recall@9"])
    (curves,) = compute_curves(result.rows, Run(RankingMetadata.model_validate(result.record)))
    assert get_metric_values(result) == approx(
        {
            "precision@3": curves.precision[2],
            "recall@3": curves.recall[2],
            "hit_rate@3": curves.hit_rate[2],
            "recall@9": curves.recall[8],
        }
    )


def test_result_states_the_default_primary_metric_and_the_rows_that_a_split_dropped():
    log = make_table("user item date", *((user, 6, f"2026-01-0{day}") for user in USERS for day in (1, 2)))
    log["user"] = log["user"].astype("Int64").mask(log["user"] % 4 == 0)
    lists = make_table("user items", *((user, [5, 6]) for user in USERS))
    result = receval.evaluate(lists, receval.split(log, last="1d"))
    assert result.record["primary_metric"] == "ndcg@20"
    assert "Primary metric: ndcg@20." in repr(result)
    assert "\nndcg@20: 0.6309" in repr(result)
    assert "25.0% of the log's rows have no user" in repr(result)


def test_result_states_the_named_primary_metric():
    lists = make_table("user items", (1, [5, 6]))
    truth = make_table("user item type", (1, 6, "orders"))
    result = receval.evaluate(lists, truth, ["recall@1", "mrr"], primary_metric="MRR")
    assert "\norders mrr: 0.5000" in repr(result)
    with pytest.raises(receval.ConfigError, match="primary_metric: mrr is not computed"):
        receval.evaluate(lists, truth, primary_metric="mrr")


def test_result_names_the_best_of_many_models_and_the_catalog_misses():
    hit_counts = {"first": 20, "good": 150, "best": 152, "poor": 60, "fair": 100}
    # A miss is the item 2, which is in the catalog, except in the lists of `first`.
    models = {
        name: make_table("user items", *((user, [1 if user < hit_count else 2]) for user in USERS))
        for name, hit_count in hit_counts.items()
    }
    models["first"]["items"] = [[1] if user < 20 else [99] for user in USERS]
    truth = make_table("user item", *((user, 1) for user in USERS))
    result = receval.evaluate(models, truth, ["recall@1"], catalog=pd.DataFrame({"item": [1, 2]}))
    assert "5 models is best, with recall@1 0.7600; good is not significantly different from it." in repr(result)
    assert result["Recall@1"] == approx({name: hit_count / 200 for name, hit_count in hit_counts.items()})
    assert result.quality["items_not_in_catalog"] == 180
    assert re.findall(r"(\w+): (\S+) of the recommendations", repr(result)) == [("first", "90.0%")]
