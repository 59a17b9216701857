from pyspark.sql import types as T

from receval.inputs.expressions import Expression
from receval.inputs.nested import get_nested_names, resolve_field_paths

LONG = T.LongType()
EVENT = T.StructType().add("aid", LONG).add("ts", LONG).add("page", LONG)
COLUMNS = {
    "request": Expression("c0", T.StructType().add("context", T.StructType().add("userId", LONG)), "request"),
    "events": Expression("c1", T.ArrayType(EVENT), "events"),
    "params": Expression("c2", T.MapType(T.StringType(), LONG), "params"),
    "page": Expression("c3", LONG, "page"),
}


def resolve_sql(*names):
    return {name: field.sql for name, field in resolve_field_paths(names, COLUMNS).items()}


def test_resolve_field_paths_follows_structs_and_maps():
    assert resolve_sql("request.context.user_id", "params.rank") == {
        "request.context.user_id": "c0.`context`.`userId`",
        "params.rank": "try_element_at(c2, 'rank')",
    }


def test_resolve_field_paths_adds_the_sibling_lists_that_shadow_no_column():
    assert resolve_sql("events.aid") == {"events.aid": "c1.`aid`", "ts": "c1.`ts`"}
    assert resolve_field_paths(["events.aid"], COLUMNS)["ts"].data_type == T.ArrayType(LONG)


def test_resolve_field_paths_skips_invalid_paths():
    assert resolve_sql("page", "page.id", "absent.id", "request.absent.userId") == {}


def test_get_nested_names_covers_maps_and_lists_of_structs():
    assert get_nested_names(COLUMNS.values(), "score") == {"item", "score", "aid", "ts", "page"}
    assert get_nested_names([COLUMNS["request"]], "score") == set()
