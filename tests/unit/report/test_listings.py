import datetime as dt

import pandas as pd
import pytest

from receval.errors import ConfigError
from receval.report.listings import build_history_tables, filter_history


def make_history(*overrides):
    """Return a history with a row for each dict of `overrides`, whose key `day` selects the run."""
    defaults = {"name": "job", "model": "v1", "objective": None, "metric": "mrr", "value": 0.5, "definition": 1}
    defaults |= {"passed": True, "complete": True, "accepted": False, "withheld": False}
    rows = [
        defaults | {"date": dt.date(2026, 1, row["day"]), "run_id": f"run-00000{row['day']}"} | row for row in overrides
    ]
    return pd.DataFrame(rows).drop(columns="day")


def test_build_history_tables_keeps_a_renamed_model_in_one_table():
    history = make_history({"day": 1}, {"day": 2, "model": "v2", "passed": False, "accepted": True})
    (table,) = build_history_tables(history)
    assert (table.title, table.header) == ("job", ["date", "run", "model", "status", "mrr"])
    assert table.rows[1] == ["2026-01-02", "000002", "v2", "failed, accepted", "0.5000"]


def test_build_history_tables_separates_models_and_omits_zero_counters():
    counters = {"users": 1200, "share_without_predictions": 0.25, "tied_predictions": 0}
    counter_rows = [{"day": 1, "objective": "quality", "metric": name, "value": n} for name, n in counters.items()]
    tables = build_history_tables(make_history({"day": 1}, {"day": 1, "model": "v2"}, *counter_rows))
    assert [table.title for table in tables] == ["job · v1", "job · v2", "job · v1 · quality"]
    assert tables[2].rows == [["2026-01-01", "000001", "1,200", "0.2500"]]


def test_filter_history_selects_metrics_and_rejects_unknown_ones():
    history = make_history({"day": 1}, {"day": 1, "metric": "ndcg@5"})
    assert list(filter_history(history, " NDCG@5")["metric"]) == ["ndcg@5"]
    with pytest.raises(ConfigError, match='no run has "mmr"'):
        filter_history(history, "mrr,mmr")
