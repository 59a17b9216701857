"""Exercise one output: `python -m tests.system.platforms.store_scenario STAGE CONFIG`.

The stage `crash` stores a run and starts a rerun, which the caller kills. The stage `recover` checks what is left.
"""

import sys

import pytest

import receval
from receval.api.stored_runs import load_latest_attempt
from receval.spark.session import get_session
from tests.support.frozen_runs import get_date, make_inputs
from tests.support.helpers import approx, get_metric_values

OLD_DATE = get_date(days_ago=9)


def store_run(output, hit_count, **settings):
    result = receval.evaluate(*make_inputs(hit_count), ["recall@2"], output=output, **settings)
    assert result.failed_steps == []
    return result


def start_rerun(output):
    store_run(output, 120, date=OLD_DATE, report=False)
    store_run(output, 0, date=OLD_DATE)


def check_recovery(output):
    first = receval.load(output)
    assert get_metric_values(first) == approx({"recall@2": 0.6})
    assert (first.per_user.count(), first.items.count()) == (200, 3)
    with pytest.raises(receval.StoreError, match="has no complete run"):
        load_latest_attempt(output, OLD_DATE, None)

    today = store_run(output, 60, date=get_date(days_ago=0), gates=["drop(recall@2) <= 10%"], store_lists=True)
    assert "against 0.6" in today.gates[0]["message"]
    assert not load_latest_attempt(output, None, None).passed
    assert receval.accept(output) == today.run_id
    history = receval.history(output)
    assert history[["run_id", "accepted"]].to_numpy().tolist() == [[first.run_id, False], [today.run_id, True]]

    removed = receval.prune(output, keep_days=0, abandoned_hours=0)
    assert (removed["per_user_removed"], len(removed["abandoned_removed"])) == ([first.run_id], 1)
    assert receval.prune(output, keep_days=0, abandoned_hours=0) == {"per_user_removed": [], "abandoned_removed": []}
    pruned = receval.load(output, date=OLD_DATE)
    assert get_metric_values(pruned) == get_metric_values(first)
    with pytest.raises(receval.StoreError, match="pruned"):
        _ = pruned.per_user
    loaded = receval.load(output)
    assert (loaded.per_user.count(), loaded.ranked.count()) == (200, 400)
    assert loaded.report().html == today.report().html
    print(today.run_id)


if __name__ == "__main__":
    stage, config_path = sys.argv[1:]
    config = receval.read_config(config_path)
    get_session(config["spark"])
    {"crash": start_rerun, "recover": check_recovery}[stage](config["output"])
