"""The per-item table and the item segments, against plain pandas."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import receval
from tests.support.helpers import approx, make_table

K = 10
MODELS = ("popular", "item-knn")
PAIR = ["user_id", "item_id"]


@pytest.fixture(scope="module")
def paths(data, tmp_path_factory):
    """The files of MovieTweetings, restricted to every eighth user."""
    directory = tmp_path_factory.mktemp("sample")
    paths = {"catalog": data / "movietweetings" / "catalog.parquet"}
    for name in (*MODELS, "truth", "history"):
        rows = pd.read_parquet(data / "movietweetings" / f"{name}.parquet")
        paths[name] = directory / f"{name}.parquet"
        rows[rows["user_id"] % 8 == 0].to_parquet(paths[name], index=False)
    return paths


@pytest.fixture(scope="module")
def movies(paths):
    tables = {name: pd.read_parquet(path) for name, path in paths.items()}
    catalog = tables["catalog"]
    tags = catalog.assign(tag=catalog["genres"].map(json.loads)).explode("tag")
    return tables | {"tags": tags[["item_id", "tag"]].drop_duplicates()}


@pytest.fixture(scope="module")
def result(spark, paths, tmp_path_factory):
    output = tmp_path_factory.mktemp("movies")
    receval.evaluate(
        {model: paths[model] for model in MODELS},
        paths["truth"],
        [f"recall@{K}", f"calibration@{K}"],
        history=paths["history"],
        catalog=paths["catalog"],
        item_segments=["genres", "item_popularity", "familiarity"],
        output=output,
    )
    return receval.load(output)


def select_relevant_pairs(movies):
    truth = movies["truth"]
    return truth.loc[truth["relevance"] > 0, PAIR].drop_duplicates()


def select_top_k(movies, model):
    """Return the model's top K for the users with ground truth, with each row's exposure."""
    predictions = movies[model]
    has_truth = predictions["user_id"].isin(select_relevant_pairs(movies)["user_id"])
    top_k = predictions[has_truth & (predictions["rank"] <= K)]
    return top_k.assign(exposure=1 / np.log2(top_k["rank"] + 1))


def mark_hits(movies, model):
    pairs = select_relevant_pairs(movies)
    return pairs.assign(hit=pairs.merge(select_top_k(movies, model), "left")["rank"].notna().to_numpy())


def explode_item_segments(rows, movies):
    user_counts = movies["history"].groupby("item_id")["user_id"].nunique()
    is_head = user_counts.rank(ascending=False) - 0.5 <= 0.2 * len(user_counts)
    popularity = rows["item_id"].map(is_head.map({True: "head", False: "tail"})).fillna("cold")
    is_seen = rows[PAIR].merge(movies["history"].drop_duplicates(PAIR), "left")["timestamp"].notna()
    tagged_rows = rows.merge(movies["tags"], "left")
    return pd.concat(
        [
            tagged_rows.assign(segment="genres", segment_value=tagged_rows["tag"].fillna("(unknown)")),
            rows.assign(segment="item_popularity", segment_value=popularity),
            rows.assign(segment="familiarity", segment_value=np.where(is_seen, "repeat", "new")),
        ]
    )


@pytest.mark.parametrize("model", MODELS)
def test_item_table_agrees_with_pandas(result, movies, model):
    shown = select_top_k(movies, model).groupby("item_id").agg(shown=("rank", "size"), exposure=("exposure", "sum"))
    relevant = mark_hits(movies, model).groupby("item_id").agg(truth=("hit", "size"), hits=("hit", "sum"))
    expected = shown.join(relevant, how="outer").fillna(0).sort_index()
    rows = result.items.where(f"model = '{model}'").collect()
    actual = pd.DataFrame(row.asDict() for row in rows).set_index("item").sort_index()
    assert actual[list(expected)].to_numpy(float) == approx(expected.to_numpy(float))
    assert actual.loc["1457767", "title"] == "The Conjuring (2013)"


@pytest.mark.parametrize("model", MODELS)
def test_item_segments_agree_with_pandas(result, movies, model):
    keys = ["segment", "segment_value"]
    actual = result.item_segments[result.item_segments["model"] == model].set_index(keys)
    truth = mark_hits(movies, model)
    top_k = select_top_k(movies, model)
    truth_by_segment = explode_item_segments(truth, movies).groupby(keys)
    exposures = explode_item_segments(top_k, movies).groupby(keys)["exposure"].sum()
    assert actual["recall"].dropna().to_dict() == approx(truth_by_segment["hit"].mean().to_dict())
    expected_fractions = {
        "truth_share": truth_by_segment.size() / len(truth),
        "exposure_share": exposures / top_k["exposure"].sum(),
    }
    for column, expected in expected_fractions.items():
        assert actual.loc[actual[column] > 0, column].to_dict() == approx(expected.to_dict())


def test_item_segment_comparisons_are_paired_over_users(result, movies):
    def group_drama_hits(model):
        rows = explode_item_segments(mark_hits(movies, model), movies)
        return rows[rows["segment_value"] == "Drama"].groupby("user_id")["hit"]

    baseline_hits, candidate_hits = map(group_drama_hits, MODELS)
    gains = candidate_hits.sum() - baseline_hits.sum()
    truth_sizes = baseline_hits.size()
    difference = gains.sum() / truth_sizes.sum()
    residuals = gains - difference * truth_sizes
    user_count = len(truth_sizes)
    standard_error = np.sqrt((residuals**2).sum() * user_count / (user_count - 1)) / truth_sizes.sum()
    comparisons = result.item_segment_comparisons
    (row,) = comparisons[comparisons["segment_value"] == "Drama"].itertuples()
    assert (row.difference, row.standard_error) == approx((difference, standard_error))


def test_calibration_agrees_with_pandas(result, movies):
    tags = movies["tags"].dropna(subset="tag")
    tags = tags.assign(weight=1 / tags.groupby("item_id")["tag"].transform("size"))

    def compute_tag_distribution(rows):
        sums = rows[PAIR].drop_duplicates().merge(tags).groupby(["user_id", "tag"])["weight"].sum()
        return sums / sums.groupby("user_id").transform("sum")

    history = compute_tag_distribution(movies["history"])
    shown = compute_tag_distribution(select_top_k(movies, "item-knn"))
    history = history[history.index.get_level_values(0).isin(shown.index.get_level_values(0))]
    smoothed = 0.99 * shown.reindex(history.index, fill_value=0) + 0.01 * history
    divergences = (history * np.log2(history / smoothed)).groupby("user_id").sum()
    assert result[f"item-knn:calibration@{K}"] == approx(divergences.mean())


def test_report_names_items_and_no_users(result):
    html = result.report().html
    assert {"products", "movers", "examples", "served"} <= set(re.findall(r'<section id="(\w+)"', html))
    assert "Example 1" in html
    assert "User " not in html
    assert re.search(r"\(20\d\d\) \(\d{7}\)", html)


def test_evaluate_qualifies_an_overall_gain_with_a_worse_item_segment():
    users = range(300)
    truth = make_table("user item", *((user, "toy" if user % 4 else "tree") for user in users))
    old = make_table("user items", *((user, ["tree", "other"]) for user in users))
    new = make_table("user items", *((user, ["toy", "other"]) for user in users if user not in (1, 2)))
    catalog = make_table(
        "item title season", ("toy", "Toy", "all year"), ("tree", "<Tree>", "Christmas"), ("other", "Other", None)
    )
    result = receval.evaluate({"old": old, "new": new}, truth, ["recall@1"], catalog=catalog, item_segments="season")

    html = result.report(user_ids=True).html
    banner = re.search(r'<section id="verdict" class="warning">(.*?)</section>', html, re.DOTALL)[1]
    for text in (repr(result), result.to_markdown(), banner):
        assert "new is significantly better than old" in text
        assert "significantly worse than old on items with season = Christmas: recall@1 0.0000 against 1.0000" in text
        assert "new gave no list to 0.7% of the users" in text
    among_served = result.among_served[["value", "users"]].to_numpy(float)
    assert among_served == approx(np.array([[75 / 298, 298], [223 / 298, 298]]))
    explanation = repr(result.explain(0))
    assert "<Tree>" in explanation
    assert "Other" not in explanation
