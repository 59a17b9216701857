import pandas as pd
import pytest

import receval
from tests.support.helpers import make_random_rows

SETTINGS = {"metrics": ["ndcg@5"], "report": False, "store_items": False}


def test_compare_of_written_runs_equals_one_run_of_both_models(tmp_path, on_viewfs):
    old_predictions, truth = make_random_rows(1)
    new_predictions, _ = make_random_rows(2)
    truth = truth.assign(type="orders")
    receval.evaluate(old_predictions, truth, **SETTINGS).write(tmp_path / "old")
    receval.evaluate(new_predictions, truth, output=tmp_path / "first", **SETTINGS)
    receval.load(tmp_path / "first").write(f"{on_viewfs}/new")

    comparison = receval.compare(tmp_path / "old", f"{on_viewfs}/new")

    expected = receval.evaluate({"baseline": old_predictions, "challenger": new_predictions}, truth, **SETTINGS)
    pd.testing.assert_frame_equal(comparison.comparisons, expected.comparisons, rtol=1e-9)
    assert "challenger is" in comparison.to_markdown()
    with pytest.raises(receval.InputError, match="different ground truth"):
        receval.compare(tmp_path / "old", receval.evaluate(new_predictions, truth.head(50), **SETTINGS))
