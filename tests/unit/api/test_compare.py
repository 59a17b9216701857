import pytest

import receval
from tests.support.stores import build_run, to_result


def test_compare_rejects_the_same_run_twice():
    result = to_result(build_run())

    with pytest.raises(receval.ConfigError, match="Both sides"):
        receval.compare(result, result)


def test_compare_rejects_runs_with_different_definitions():
    changed_run = build_run()
    changed_run.metadata.definition["min_relevance"] = 2

    with pytest.raises(receval.ConfigError, match="differ in min_relevance"):
        receval.compare(to_result(build_run()), to_result(changed_run))


def test_compare_rejects_runs_without_a_shared_metric():
    with pytest.raises(receval.ConfigError, match="no per-user metric in common"):
        receval.compare(to_result(build_run(metric="recall@20")), to_result(build_run(metric="ndcg@5")))
