import datetime as dt

import pytest

import receval
from receval.spark.frames import collect_to_pandas, create_small_frame
from receval.spark.session import get_session
from receval.spark.sql import quote_literal


@pytest.mark.compatibility
def test_create_small_frame_and_collect_to_pandas_preserve_values(spark):
    text = "it's \\ ${spark.master}\n"
    rows = [{"id": 2**62 + 1, "text": text, "date": "2026-01-01"}, {"id": None, "ignored": 1}]

    frame = create_small_frame(spark, rows, {"id": "bigint", "text": "string", "date": "date"})
    table = collect_to_pandas(frame.selectExpr("*", f"{quote_literal(text)} as literal"))

    assert table.loc[0].tolist() == [2**62 + 1, text, dt.date(2026, 1, 1), text]
    assert table["id"].isna().tolist() == [False, True]


def test_get_session_warns_about_settings_that_cannot_take_effect(spark):
    with pytest.warns(receval.Notice, match="no effect: spark.sql.catalogImplementation. Here a session is running"):
        assert get_session({"spark.sql.catalogImplementation": "hive"}) is spark
