import pandas as pd
import pytest

from tests.support.helpers import make_table
from tests.support.input_loading import load_partial_inputs

LOG = make_table("user item rank label", (1, 7, 1, 0), (1, 8, 2, 1), (2, 7, 1, 1), (2, 8, 2, 0))
UNLABELLED_LOG = LOG.drop(columns="label")
LOG_OF_TWO_MODELS = pd.concat([LOG.assign(model="a"), LOG.assign(model="b")])
CLICK_LOG = LOG.rename(columns={"label": "clicked"})


@pytest.mark.parametrize(
    ("truth", "settings", "expected"),
    [
        pytest.param(LOG, {}, ["rank"], id="rank beside a label", marks=pytest.mark.compatibility),
        pytest.param(UNLABELLED_LOG[LOG["label"] == 1], {}, ["rank"], id="clicked rows"),
        pytest.param(UNLABELLED_LOG.assign(rank=1), {}, ["rank"], id="clicked rows of several requests"),
        pytest.param(LOG.rename(columns={"rank": "r"}), {"columns": {"rank": "r"}}, ["r"], id="configured rank"),
        pytest.param(
            LOG, {"predictions": {"old": LOG, "new": LOG.assign(rank=3 - LOG["rank"])}}, ["rank"], id="reranked log"
        ),
        pytest.param(make_table("user items rank", (1, [7, 8], [2, 5])), {}, ["rank"], id="parallel lists"),
        pytest.param(CLICK_LOG.rename(columns={"rank": "item_rank"}), {}, ["item_rank"], id="compound rank name"),
        pytest.param(CLICK_LOG.rename(columns={"rank": "slot_index"}), {}, ["slot_index"], id="position name"),
        pytest.param(LOG, {"predictions": LOG}, None, id="predicted rank of one model"),
        pytest.param(LOG_OF_TWO_MODELS, {"predictions": LOG_OF_TWO_MODELS}, None, id="predicted ranks of two models"),
        pytest.param(UNLABELLED_LOG, {}, None, id="ideal order", marks=pytest.mark.compatibility),
        pytest.param(UNLABELLED_LOG.assign(rank=LOG["rank"] - 1), {}, None, id="ideal order from 0"),
        pytest.param(LOG.assign(label=[3, 1, 2, 2], rank=[1, 2, 1, 1]), {}, None, id="ideal order of grades"),
        pytest.param(LOG, {"columns": {"truth.position": ""}}, None, id="position disabled"),
    ],
)
def test_resolve_position_distinguishes_logged_ranks_from_predicted_and_ideal_ones(truth, settings, expected):
    assert load_partial_inputs(truth, **settings).truth.column_mapping.get("position") == expected
