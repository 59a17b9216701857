from receval.schema.quality_counters import TOTAL_COUNTERS, QualityCounter, describe_counters, sum_over_models


def test_sum_over_models_counts_ground_truth_counters_once_and_omits_totals():
    counters = {"users": 10, "repeated_truth": 2, "tied_predictions": 3}

    assert sum_over_models([counters, counters]) == {"repeated_truth": 2, "tied_predictions": 6}


def test_describe_counters_has_a_description_for_every_counter():
    sentences = describe_counters(dict.fromkeys(QualityCounter, 1), has_objectives=False, unserved_score_zero=True)

    assert len(sentences) == len(QualityCounter) - len(TOTAL_COUNTERS)
    assert [sentence for sentence in sentences if "no defined" in sentence] == []


def test_describe_counters_names_an_undefined_metric_and_skips_zeros():
    counts = {"undefined_auc": 1200, "tied_predictions": 0}

    assert describe_counters(counts, has_objectives=True, unserved_score_zero=True) == [
        "1,200 user-objective pairs have no defined auc, and are excluded from its mean."
    ]
