"""Names with markup pass through Spark's queries and the renderers, in a rollout whose largest arm is worse."""

import pytest

import receval
from tests.support.helpers import make_table
from tests.support.markup_names import MARKUP_NAME

USERS = range(100)


@pytest.fixture(scope="module")
def rollout_result(spark):
    """Return a rollout in which v1 has a hit for all of its 40 users, and v2 for 10 of its 60."""
    lists = make_table(
        "user model items", *((user, "v1" if user < 40 else "v2", [1 if user < 50 else 2]) for user in USERS)
    )
    truth = make_table("user item type", *((user, 1, MARKUP_NAME) for user in USERS))
    return receval.evaluate(lists, truth, ["recall@1"], weights={MARKUP_NAME: 1}, name=MARKUP_NAME, report=False)


def test_evaluate_compares_a_rollout_with_its_largest_arm(rollout_result):
    assert rollout_result.record["arms"] == ["v2", "v1"]
    assert "v2 serves the most users, and is significantly worse than v1." in repr(rollout_result)


def test_result_escapes_markup_in_the_name_of_an_objective(rollout_result):
    html = rollout_result._repr_html_()
    assert "<script" not in html
    assert "lt;script" in html
    assert MARKUP_NAME in repr(rollout_result)
    assert r"\<script\>alert(1)\</script\> \$x\$ \[bold\]\|" in rollout_result.to_markdown()
