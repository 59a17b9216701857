"""The decision that one user id represents all anonymous visitors."""

import numpy as np
import pytest

from receval.lists.dominant_user import LargestUser


def describe_largest_user(user_id, row_counts):
    second_row_count, row_count = sorted(row_counts)[-2:]
    return LargestUser(user_id, row_count, second_row_count, sum(row_counts), len(row_counts))


@pytest.mark.parametrize(
    ("user_id", "row_counts", "expected"),
    [
        ("-1", [50, *[2] * 5], True),
        ("-1", [500, 300, *[3] * 1000], True),
        ("(not set)", [400, *[3] * 1000], True),
        ("00000000-0000-0000-0000-000000000000", [400, *[3] * 1000], True),
        ("0", [1000, *[3] * 100], True),
        ("a81f", [1000, *[3] * 100], True),
        ("-1", [15, 1, 1], False),
        ("-1", [30, *[20] * 5], False),
        ("-1", [100, *[3] * 1000], False),
        ("-83213", [900, *[3] * 1000], False),
        ("0", [900, *[3] * 1000], False),
        ("7", [5000, 1250, 555, *[3] * 100], False),
        ("7", [90, *[1] * 30], False),
        ("q1", [2000, 40, 30, 10], False),
    ],
)
def test_largest_user_is_dominant(user_id, row_counts, expected):
    assert describe_largest_user(user_id, row_counts).is_dominant == expected


@pytest.mark.parametrize("user_count", [10, 50, 1000])
def test_largest_user_is_rarely_dominant_in_skewed_logs(user_count):
    random = np.random.default_rng(user_count)
    logs = np.ceil(random.lognormal(1, 1.5, (2000, user_count))).astype(int)
    assert np.mean([describe_largest_user("7", list(row_counts)).is_dominant for row_counts in logs]) < 0.01
