"""The randomization test against several references, which can have different users."""

import pandas as pd

import receval


def test_evaluate_tests_a_segment_that_the_first_reference_did_not_serve():
    users = pd.DataFrame({"user": range(40), "item": 1})
    truth = users.assign(country=["DE"] * 36 + ["FR"] * 4)
    lists = users.head(36).assign(rank=1)
    result = receval.evaluate(
        {"old": lists.assign(item=2), "new": lists, "other": users.assign(rank=1)},
        truth,
        ["recall@1"],
        baseline="old",
        baselines=["popular"],
        history=users.assign(item=3),
        segments=["country"],
        convention={"no_predictions": "drop"},
        statistics={"test": "randomisation", "resamples": 100},
        report=False,
    )

    p_values = result.segment_comparisons.set_index(["model", "baseline", "segment_value"])["p_value"]
    assert p_values["new", "popular", "DE"] < 0.05
    assert pd.isna(p_values["new", "popular", "FR"])
