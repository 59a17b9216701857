import pytest

from receval.metrics.definitions import ORDER_SETTINGS, RELEVANCE_SETTINGS
from receval.metrics.registry import get_builtin_metrics, parse_metric

METRICS = get_builtin_metrics()


@pytest.mark.parametrize(
    ("text", "name", "column", "presence_column"),
    [
        (" nDCG @ 10 ", "ndcg@10", "ndcg_at_10", "ndcg_at_10"),
        ("mrr", "mrr", "mrr", "mrr"),
        ("capped_recall@20", "capped_recall@20", "capped_recall_at_20", "capped_recall_at_20_numerator"),
    ],
)
def test_parse_metric_normalizes_the_name(text, name, column, presence_column):
    metric = parse_metric(text, METRICS)
    assert (metric.name, metric.column, metric.presence_column) == (name, column, presence_column)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ndgc@10", "Did you mean ndcg"),
        ("recall@ten", 'there is no metric "recall@ten"'),
        ("recall@0", "k must be at least 1"),
        ("recall@1000001", "at most 1,000,000"),
        ("precision", "needs a cutoff, as in precision@10"),
        ("rmse@5", "takes no cutoff"),
    ],
)
def test_parse_metric_rejects_invalid_names(text, message):
    with pytest.raises(ValueError, match=message):
        parse_metric(text, METRICS)


def test_get_builtin_metrics_lists_the_ranking_family_first():
    families = list(dict.fromkeys(metric.family.name for metric in METRICS.values()))
    assert families == ["ranking", "beyond accuracy", "business", "classification", "predictive", "similarity"]


def test_builtin_metrics_document_a_definition_and_a_use():
    assert [
        name for name, metric in METRICS.items() if "Use it" not in " ".join(metric.doc.split("\n\n")[-1].split())
    ] == []


def test_metric_settings_include_relevance_and_order_except_for_rating_metrics():
    assert METRICS["map"].settings == (*RELEVANCE_SETTINGS, *ORDER_SETTINGS, "ap_divisor")
    assert METRICS["rmse"].settings == ("errors",)
