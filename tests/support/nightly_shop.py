"""The inputs of a minimal run, whose score is 0.4."""

import receval
from tests.support.helpers import make_table

LISTS = make_table("user items", (1, [5, 6]), (2, [7]), (3, [7]))
TRUTH = make_table("user type item", (1, "orders", 6), (2, "orders", 8), (2, "clicks", 7), (2, "carts", 9))
FAST_SETTINGS = {"metrics": ["mrr"], "report": False, "store_items": False}


def evaluate_shop(output, lists=LISTS, truth=TRUTH, **settings):
    """Evaluate and store a run, by default without its report and per-item table."""
    return receval.evaluate(lists, truth, output=output, **(FAST_SETTINGS | settings))


def write_inputs(directory):
    """Write the inputs to `directory`, and return the lines of a config file that evaluates them."""
    LISTS.to_parquet(directory / "lists.parquet")
    TRUTH.to_parquet(directory / "truth.parquet")
    return (
        f"predictions = '{directory}/lists.parquet'\ntruth = '{directory}/truth.parquet'\n"
        "metrics = ['mrr']\nreport = false\nstore_items = false\n"
    )
