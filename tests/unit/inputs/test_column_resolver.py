import pytest

from receval import InputError
from receval.inputs.column_resolver import ColumnError, ColumnResolver
from receval.inputs.labels import is_label_name
from receval.inputs.positions import find_position_columns, find_rank_columns
from receval.inputs.wide_lists import find_wide_columns

ONLINE_RETAIL = "InvoiceNo StockCode Description Quantity InvoiceDate UnitPrice CustomerID Country"


def make_resolver(header, input_mapping=None, shared_mapping=None, kind="truth"):
    return ColumnResolver(kind, kind, header.split(), input_mapping or {}, shared_mapping or {})


def resolve_names(resolver, role):
    return [resolver.column_names[index] for index in resolver.resolve(role)]


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (ONLINE_RETAIL, {"user": "CustomerID", "item": "StockCode", "time": "InvoiceDate"}),
        ("User-ID ISBN Book-Rating", {"user": "User-ID", "item": "ISBN", "relevance": "Book-Rating"}),
        ("ISBN Publisher", {"item": "ISBN"}),
        ("user item_id isbn score", {"item": "item_id"}),
        ("query-id corpus-id score", {"user": "query-id", "item": "corpus-id", "relevance": "score"}),
        ("user item rating purchased", {"relevance": "rating"}),
        ("user item y", {"relevance": "y"}),
    ],
)
def test_resolve_infers_roles_from_conventional_names(header, expected):
    resolver = make_resolver(header)
    for role in expected:
        resolver.resolve(role)
    assert resolver.resolved_mapping == {role: [name] for role, name in expected.items()}


def test_resolve_infers_no_role_for_a_coordinate():
    assert make_resolver("user item x y").resolve("relevance") == []


def test_resolve_infers_only_eligible_and_unassigned_columns():
    resolver = make_resolver("user rating score")
    assert resolver.resolve("score", [0, 1]) == [1]
    assert resolve_names(resolver, "relevance") == ["score"]


def test_resolve_rejects_two_columns_of_one_tier():
    with pytest.raises(ColumnError, match=r"user_id and session could each be the user.*truth\.user=user_id") as raised:
        make_resolver("user_id session item").resolve("user")
    assert raised.value.role == "user"


def test_resolve_rejects_duplicate_column_names():
    with pytest.raises(InputError, match='2 columns are named "user"'):
        make_resolver("user user item").resolve("user")


def test_resolve_prefers_the_input_mapping_to_the_shared_one():
    resolver = make_resolver("user buyer visitor", {"user": ["buyer"]}, {"user": ["visitor"]})
    assert resolve_names(resolver, "user") == ["buyer"]


def test_resolve_infers_a_role_with_an_absent_shared_column():
    assert resolve_names(make_resolver("user item", shared_mapping={"user": ["buyer"]}), "user") == ["user"]


def test_resolve_rejects_an_absent_column_of_the_input_mapping():
    with pytest.raises(ColumnError, match=r'there is no column "shop"\. The columns are: user, item\.'):
        make_resolver("user item", {"user": ["user", "shop"]}).resolve("user")


def test_resolve_skips_a_disabled_role():
    assert make_resolver("user item rating", {"relevance": []}).resolve("relevance") == []


def test_resolve_accepts_several_columns_only_for_user_and_item():
    resolver = make_resolver("shop user a b", {"user": ["shop", "user"], "score": ["a", "b"]})
    assert resolve_names(resolver, "user") == ["shop", "user"]
    with pytest.raises(InputError, match="the score is one column, and `columns` names 2"):
        resolver.resolve("score")


def test_resolve_reserves_a_column_for_its_configured_role():
    assert resolve_names(make_resolver("user session", {"item": ["session"]}), "user") == ["user"]


def test_resolve_infers_a_rating_as_the_grade_despite_a_shared_score_mapping():
    assert make_resolver("user item rating", shared_mapping={"score": ["rating"]}).resolve("relevance") == [2]
    assert make_resolver("user item rating", input_mapping={"score": ["rating"]}).resolve("relevance") == []


def test_find_by_name_prefers_an_exact_match_and_expands_wildcards():
    resolver = make_resolver("user_id userId rec_1 rec_2 rec_all")
    assert resolver.find_by_name("userId") == [1]
    assert resolver.find_by_name("rec_*") == [2, 3]


def test_find_unassigned_excludes_assigned_and_configured_columns():
    resolver = make_resolver("user ean created_at price", {"item": ["ean"]})
    resolver.resolve("user")
    assert resolver.find_unassigned() == [2, 3]
    assert resolver.find_unassigned("edat$") == [2]
    assert resolver.assigned_indexes == {0}


def test_remove_mappings_to_keeps_other_roles():
    resolver = make_resolver("buyer events", {"item": ["events"]}, {"user": ["buyer"], "time": ["events"]})
    resolver.remove_mappings_to("events")
    assert [resolver.get_configured_names(role) for role in ("user", "item", "time")] == [["buyer"], [], []]


def test_create_missing_error_names_the_shared_column_and_the_setting():
    error = make_resolver("user thing", shared_mapping={"item": ["ean"]}).create_missing_error("item")
    assert str(error) == (
        'truth: found no item column named "ean". The columns are: user, thing. '
        'Specify it with columns={"truth.item": "NAME"} (on the command line, --columns truth.item=NAME).'
    )


@pytest.mark.parametrize(
    ("name", "is_position", "is_rank"),
    [
        ("position_in_feed", True, False),
        ("slot_index", True, False),
        ("item_list_index", True, False),
        ("widgetPosition", True, False),
        ("item_rank", False, True),
        ("rank_in_list", False, True),
        ("sales_rank", False, False),
        ("composition", False, False),
    ],
)
def test_find_position_columns_recognizes_compound_names(name, is_position, is_rank):
    resolver = make_resolver(f"user item {name}")
    assert bool(find_position_columns(resolver)) is is_position
    assert bool(find_rank_columns(resolver)) is is_rank


@pytest.mark.parametrize(
    ("name", "expected"),
    [("esci_label", True), ("relevanceScore", True), ("judgment", True), ("avgRating", False), ("upgrade", False)],
)
def test_is_label_name_distinguishes_labels_from_item_attributes(name, expected):
    assert is_label_name(name) is expected


def test_find_wide_columns_returns_one_numbered_series():
    assert find_wide_columns(make_resolver("user rec_2 rec_1 address1")) == [1, 2]
    assert find_wide_columns(make_resolver("user 0 1", kind="predictions")) == [1, 2]


@pytest.mark.parametrize(
    ("header", "message"),
    [("user rec_1 item_1", r"2 series of numbered columns.*truth.item=rec_\*"), ("user 0 1", "items, or slots")],
)
def test_find_wide_columns_rejects_ambiguous_series(header, message):
    with pytest.raises(InputError, match=message):
        find_wide_columns(make_resolver(header))
