import json

import pytest

from receval.schema.metadata import FORMAT_VERSION, RankingMetadata
from receval.schema.migrations import parse_metadata
from tests.support.frozen_runs import read_frozen_record


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_parse_metadata_migrates_every_format(version):
    record = json.loads(read_frozen_record(version))

    metadata = parse_metadata(json.dumps(record))

    assert record["format_version"] == version
    assert isinstance(metadata, RankingMetadata)
    assert (metadata.format_version, metadata.primary_metric) == (FORMAT_VERSION, "score")
    assert (metadata.contribution.column, metadata.contribution.is_weighted) == ("capped_recall_at_20_numerator", False)
    assert parse_metadata(metadata.model_dump_json()) == metadata


def test_parse_metadata_keeps_the_user_weight_of_a_contribution_term():
    record = json.loads(read_frozen_record(3))
    record["contribution"]["term"] = "ndcg_at_10 * weight"

    contribution = parse_metadata(json.dumps(record)).contribution

    assert (contribution.column, contribution.is_weighted) == ("ndcg_at_10", True)


def test_parse_metadata_rejects_a_contribution_term_that_is_not_a_column():
    record = json.loads(read_frozen_record(3))
    record["contribution"]["term"] = "(select 1)"

    with pytest.raises(ValueError, match="must name a column"):
        parse_metadata(json.dumps(record))


def test_parse_metadata_returns_none_for_a_newer_format():
    assert parse_metadata(json.dumps({"format_version": FORMAT_VERSION + 1})) is None
