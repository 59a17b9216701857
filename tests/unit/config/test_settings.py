import numpy as np
import pandas as pd
import pytest

from receval.config.base import Section
from receval.config.in_memory_data import is_in_memory_data
from receval.config.off_policy import OffPolicySettings
from receval.config.provenance import build_provenance
from receval.config.ranking import RankingSettings


def list_subclasses(base):
    return [member for subclass in base.__subclasses__() for member in (subclass, *list_subclasses(subclass))]


@pytest.mark.parametrize("section", list_subclasses(Section), ids=lambda section: section.__name__)
def test_section_describes_every_setting(section):
    assert [name for name, field in section.model_fields.items() if not field.description] == []


def test_off_policy_record_has_the_keys_of_the_stored_format():
    record = OffPolicySettings(log="impressions", name="shop", segments="device", clip=5).to_record()
    assert set(record) == {*RankingSettings.model_fields, *OffPolicySettings.model_fields} - {"spark"}
    assert record["log"]["path"] == "impressions"
    assert record["segments"]["by"] == ["device"]
    assert (record["name"], record["clip"], record["score_metric"], record["baseline"]) == ("shop", 5, "reward", None)


def test_columns_setting_is_flattened_to_lists_by_scoped_role():
    settings = RankingSettings(columns={"truth": {"item": "aid"}, "user": ["shop", "id"], "time": ""})
    assert settings.columns == {"truth.item": ["aid"], "user": ["shop", "id"], "time": []}


def test_segments_setting_takes_all_columns_of_a_dataframe_except_the_user():
    users = pd.DataFrame({"shopper": [1], "country": ["DE"]})
    assert RankingSettings(columns={"user": "shopper"}, segments=users).segment_names == ["country"]


def test_build_provenance_names_the_switches_that_differ_from_the_preset():
    settings = RankingSettings(convention={"preset": "mllib", "ties": "larger"}, date="2026-11-01")
    provenance = build_provenance(settings, "run", "4.0.0")
    assert (provenance["convention"], provenance["date"]) == ("mllib (ties=larger)", "2026-11-01")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({1: [7, 8]}, True),
        ({1: {7: np.True_}}, True),
        (np.eye(2), True),
        ({"path": "lists"}, False),
        ({"model": "lists"}, False),
        ({"model": {1: [7, 8]}}, False),
        ({"model": pd.Series([[7, 8]])}, False),
    ],
)
def test_is_in_memory_data_distinguishes_data_from_sources_by_model(value, expected):
    assert is_in_memory_data(value) == expected
