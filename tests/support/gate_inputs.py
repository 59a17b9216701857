"""Inputs with a known recall@1, for the tests of gates on whole evaluations."""

import pandas as pd

from tests.support.helpers import make_table

USER_COUNT = 1000
TRUTH = pd.DataFrame({"user": range(USER_COUNT), "item": 1})


def make_lists(hit_percentage, users=range(USER_COUNT)):
    """Return lists of one item, which is a hit for `hit_percentage` of every 100 consecutive users."""
    return make_table("user items", *((user, [1 if user % 100 < hit_percentage else 2]) for user in users))
