"""Builders and assertions that tests of many packages share."""

import numpy as np
import pandas as pd
import pytest

import receval


def make_table(header, *rows):
    """Return a pandas DataFrame whose column names are the words of `header`."""
    return pd.DataFrame(list(rows), columns=header.split())


def approx(expected, tolerance=1e-9):
    return pytest.approx(expected, abs=tolerance, rel=tolerance)


def get_metric_values(result, model=..., objective=...):
    """Return the summary's value of each metric, optionally for one `model` and `objective`."""
    return {
        row.metric: row.value
        for row in result.summary.itertuples()
        if model in (..., row.model) and objective in (..., row.objective)
    }


def evaluate_metric(predictions, truth, metric="mrr", **settings):
    return get_metric_values(receval.evaluate(predictions, truth, [metric], **settings))[metric]


def assert_input_error(message, *arguments, **settings):
    """Assert that `evaluate_metric` raises an InputError that matches the pattern `message`."""
    with pytest.raises(receval.InputError, match=f"(?s){message}"):
        evaluate_metric(*arguments, **settings)


def collect_per_user(result, key="user"):
    return pd.DataFrame([row.asDict() for row in result.per_user.collect()]).set_index(key).sort_index()


def get_nonzero_counters(result):
    return {name: count for name, count in result.quality.items() if count}


def make_random_rows(seed, users=60, items=40, ties=False, lowest_grade=0):
    """Return predictions (user, item, rank, score) and truth (user, item, relevance). Some users are in only one."""
    random = np.random.default_rng(seed)
    prediction_rows = []
    truth_rows = []
    for user in range(users):
        predicted_items = random.permutation(items)[: random.integers(0, 16)]
        list_length = len(predicted_items)
        scores = np.sort(random.integers(0, 4, list_length) / 4 if ties else random.random(list_length))[::-1]
        prediction_rows += [(user, item, index + 1, scores[index]) for index, item in enumerate(predicted_items)]
        truth_items = random.permutation(items)[: random.integers(0, 13)]
        truth_rows += [(user, item, random.integers(lowest_grade, 4)) for item in truth_items]
    frames = make_table("user item rank score", *prediction_rows), make_table("user item relevance", *truth_rows)
    return [frame.sample(frac=1, random_state=seed, ignore_index=True) for frame in frames]


def as_lists(predictions):
    """Return each user's items in rank order."""
    return predictions.sort_values("rank").groupby("user")["item"].agg(list).to_dict()


def as_grades(truth):
    """Return each user's relevance by item."""
    return {user: dict(zip(rows["item"], rows["relevance"], strict=True)) for user, rows in truth.groupby("user")}
