import pytest

from tests.support.helpers import make_table
from tests.support.input_loading import collect_grades, expect_input_error, load_partial_inputs

JUDGMENTS = make_table("query_id product_id esci_label", (1, 7, "I"), (1, 8, "E"))
PAIRS = JUDGMENTS.drop(columns="esci_label")
GRADES = {"E": 3, "I": 0}


@pytest.mark.parametrize(
    ("truth", "settings", "expected"),
    [
        pytest.param(JUDGMENTS, {"grades": GRADES}, {7: 0, 8: 3}, id="unused label"),
        pytest.param(
            PAIRS.assign(label=[" I", None]),
            {"grades": GRADES},
            {7: 0, 8: None},
            id="conventional name",
            marks=pytest.mark.compatibility,
        ),
        pytest.param(
            PAIRS.assign(verdict=["I", "E"]),
            {"grades": GRADES, "columns": {"relevance": "verdict"}},
            {7: 0, 8: 3},
            id="configured column",
        ),
        pytest.param(
            PAIRS.assign(rating=[1.0, 5.0]),
            {"grades": {1: 0, 5: 2}},
            {7: 0, 8: 2},
            id="numeric labels",
            marks=pytest.mark.compatibility,
        ),
        pytest.param(
            make_table("user items grade", (1, [7, 8], ["I", "E"])),
            {"grades": GRADES},
            {7: 0, 8: 3},
            id="parallel lists",
            marks=pytest.mark.compatibility,
        ),
        pytest.param(JUDGMENTS, {"columns": {"truth.relevance": ""}}, {7: 1, 8: 1}, id="label disabled"),
        pytest.param(PAIRS.assign(esci_label="E"), {}, {7: 1, 8: 1}, id="constant label"),
        pytest.param({"data": JUDGMENTS, "where": "esci_label != 'S'"}, {}, {7: 1, 8: 1}, id="selected by where"),
        pytest.param(PAIRS.assign(avgRating=[3.5, 4.5], upgrade=[0, 1]), {}, {7: 1, 8: 1}, id="item attributes"),
        pytest.param(JUDGMENTS.assign(relevance=[0, 2]), {}, {7: 0, 8: 2}, id="beside a recognized label"),
        pytest.param(PAIRS.assign(target=[False, True]), {}, {7: 0, 8: 1}, id="boolean target"),
        pytest.param(PAIRS.assign(target=["0.0", "0.5"]), {}, {7: 0, 8: 0.5}, id="small target"),
    ],
)
def test_resolve_truth_grades_follows_the_label(truth, settings, expected):
    assert collect_grades(load_partial_inputs(truth, **settings).truth) == expected


@pytest.mark.parametrize(
    ("truth", "settings", "message"),
    [
        pytest.param(JUDGMENTS, {}, r'"esci_label".*"E" \(1\).*grades=\{"E": GRADE, "I": GRADE\}', id="unused text"),
        pytest.param(
            PAIRS.assign(relevanceScore=[0, 2]),
            {},
            'is not used.*"truth.relevance": "relevanceScore"',
            id="unused numbers",
        ),
        pytest.param(PAIRS, {"grades": GRADES}, "`grades` needs a label column", id="no label"),
        pytest.param(
            JUDGMENTS,
            {"grades": {"E": 3, "S": 1}},
            r'"esci_label" holds "I" which is not in `grades` \(E, S\)',
            id="label without a grade",
        ),
    ],
)
def test_resolve_truth_grades_rejects_an_unresolved_label(truth, settings, message):
    with expect_input_error(message):
        collect_grades(load_partial_inputs(truth, **settings).truth)
