import pytest

from receval.schema.column_roles import ROLE_NAME_TIERS, get_conventional_names, is_list_name, normalize_name


@pytest.mark.parametrize("name", ["User ID", "user_id", "userId", " user-id ", "user_id:token", "user_id:float_seq"])
def test_normalize_name_ignores_case_separators_and_type_suffixes(name):
    assert normalize_name(name) == "userid"


@pytest.mark.parametrize("role", ROLE_NAME_TIERS)
def test_role_name_tiers_hold_distinct_normalized_names(role):
    names = [name for tier in ROLE_NAME_TIERS[role] for name in tier]
    assert sorted(names) == sorted({normalize_name(name) for name in get_conventional_names(role)})


@pytest.mark.parametrize(
    ("name", "expected"),
    [("items", True), ("Ground Truth", True), ("item_id:token_seq", True), ("item", False), ("label", False)],
)
def test_is_list_name_recognizes_names_of_item_lists(name, expected):
    assert is_list_name(name) is expected
