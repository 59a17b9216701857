import sqlite3
from contextlib import closing

from receval.storage.views import build_current_views

TABLES = """
create table shop_runs (name, date, written_at, run_id);
insert into shop_runs values
    ('home', 'monday', 1, 'superseded'), ('home', 'monday', 2, 'rerun a'), ('home', 'monday', 2, 'rerun b'),
    ('email', 'monday', 1, 'other job'), ('home', null, 1, 'undated 1'), ('home', null, 2, 'undated 2');
create table shop_per_user (user, evaluated, run_id);
insert into shop_per_user values (1, 1, 'superseded'), (2, 1, 'rerun b'), (3, 0, 'rerun b'), (4, 1, 'no record');
"""


def test_build_current_views_hides_superseded_and_incomplete_runs():
    columns_by_table = {"per_user": ["user", "evaluated", "run_id"], "runs": ["name", "date", "written_at", "run_id"]}
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(TABLES)

        for view in build_current_views("shop", columns_by_table, lambda column: f'"{column}"'):
            database.execute(f"create view {view.name} as {view.query}")
            assert [column[0] for column in database.execute(f"select * from {view.name}").description] == view.columns

        current_ids = {run_id for (run_id,) in database.execute("select run_id from shop_current_runs")}
        assert current_ids == {"rerun b", "other job", "undated 1", "undated 2"}
        assert list(database.execute("select * from shop_current_per_user")) == [("home", "monday", 2, 1, "rerun b")]
