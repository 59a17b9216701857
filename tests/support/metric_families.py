"""Evaluate every family of metrics on a dataset, and compute the same values with independent references."""

import json
import warnings
from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytrec_eval
from scipy import stats
from scipy.spatial import distance
from sklearn import metrics as sklearn_metrics

import receval
from tests.support.helpers import approx, as_grades, as_lists, collect_per_user

K = 5
OVERLAP_DEPTH = 8
CONFUSION_MATRIX_COLUMNS = ["tn_at_5", "fp_at_5", "fn_at_5", "tp_at_5"]
CLASSIFICATION_METRICS = ["tn@5", "fp@5", "fn@5", "tp@5", "f1@5", "accuracy@5", "mcc@5", "fpr@5"]
GRADED_METRICS = ["r_precision", "bpref", "dcg@5", "rbp", "err@5"]


class MetricDataset:
    """The inputs of a run, and the same data by user for the references. Each item gets a price and a propensity."""

    def __init__(self, predictions, truth, history, catalog):
        generator = np.random.default_rng(0)
        self.predictions = predictions
        self.truth = truth
        self.history = history
        self.catalog = catalog.assign(
            price=generator.uniform(1, 50, len(catalog)), propensity=generator.random(len(catalog)) ** 4
        )
        # The same items in another order, as the baseline of the overlap metrics.
        self.shuffled_predictions = predictions.assign(rank=predictions["rank"] * 7 % 31).drop(columns="score")

        self.grades = {user: grades for user, grades in as_grades(truth).items() if max(grades.values()) > 0}
        self.relevant_items = {
            user: {item for item, grade in grades.items() if grade > 0} for user, grades in self.grades.items()
        }
        lists = as_lists(predictions)
        self.lists = {user: lists.get(user, []) for user in self.grades}
        self.top_k = {user: items[:K] for user, items in self.lists.items()}
        self.max_grade = truth["relevance"].max()
        # The lower half of the scale is judged but not relevant, which bpref needs.
        self.min_relevance = int(self.max_grade // 2 + 1)

    def evaluate_with_side_inputs(self):
        """Evaluate the models "shuffled" and "original" on the metrics that need a catalog, a history or a baseline."""
        metrics = [
            *compute_beyond_accuracy(self),
            *compute_business(self),
            *compute_tag_similarity(self),
            *compute_overlap(self),
            *CLASSIFICATION_METRICS,
        ]
        models = {"shuffled": self.shuffled_predictions, "original": self.predictions}
        return receval.evaluate(models, self.truth, metrics, catalog=self.catalog, history=self.history)

    def evaluate_graded(self):
        options = {"err_max_grade": self.max_grade}
        return receval.evaluate(
            self.predictions, self.truth, GRADED_METRICS, min_relevance=self.min_relevance, metric_options=options
        )


def compute_beyond_accuracy(dataset):
    nonempty_lists = {user: items for user, items in dataset.top_k.items() if items}
    list_counts = Counter(item for items in nonempty_lists.values() for item in items)
    exposures = np.sort([list_counts[item] for item in dataset.catalog["item"]])
    catalog_size = len(exposures)
    seen_pairs = set(zip(dataset.history["user"], dataset.history["item"], strict=True))
    user_counts = Counter(item for _, item in seen_pairs)
    history_user_count = dataset.history["user"].nunique()

    def compute_top_k_mean(get_value):
        return np.mean([np.mean([get_value(user, item) for item in items]) for user, items in nonempty_lists.items()])

    gini_weights = 2 * np.arange(1, catalog_size + 1) - catalog_size - 1
    overlaps = [len(set(left) & set(right)) / K for left, right in combinations(nonempty_lists.values(), 2)]
    serendipities = [
        sum(1 - user_counts[item] / history_user_count for item in dataset.relevant_items[user] & set(items)) / K
        for user, items in dataset.top_k.items()
    ]
    return {
        "coverage@5": len(list_counts) / catalog_size,
        "user_coverage@5": np.mean([len(items) == K for items in dataset.top_k.values()]),
        "gini@5": gini_weights @ exposures / (catalog_size * exposures.sum()),
        "entropy@5": stats.entropy(exposures, base=2),
        "personalization@5": 1 - np.mean(overlaps),
        "novelty@5": compute_top_k_mean(lambda _, item: -np.log2(max(user_counts[item], 1) / history_user_count)),
        "popularity@5": compute_top_k_mean(lambda _, item: user_counts[item] / history_user_count),
        "repeat_rate@5": compute_top_k_mean(lambda user, item: (user, item) in seen_pairs),
        "serendipity@5": np.mean(serendipities),
    }


def compute_business(dataset):
    catalog = dataset.catalog.set_index("item")
    prices = catalog["price"].to_dict()
    weights = (1 / catalog["propensity"].clip(0.01)).to_dict()
    hit_value = 0
    total_value = 0
    ips_recalls = []
    for user, relevant_items in dataset.relevant_items.items():
        hits = relevant_items & set(dataset.top_k[user])
        hit_value += sum(prices[item] for item in hits)
        total_value += sum(prices[item] for item in relevant_items)
        ips_recalls.append(sum(weights[item] for item in hits) / sum(weights[item] for item in relevant_items))
    return {"value_recall@5": hit_value / total_value, "ips_recall@5": np.mean(ips_recalls)}


def compute_similarity(lists, relevant_items, vectors, scipy_distance):
    """Compute diversity@5 and truth_similarity@5 with SciPy. Items that `vectors` lacks are skipped."""
    diversities = []
    similarities = []
    for user, items in lists.items():
        shown_vectors = [vectors[item] for item in items[:K] if item in vectors]
        truth_vectors = [vectors[item] for item in relevant_items[user] if item in vectors]
        if len(shown_vectors) > 1:
            diversities.append(distance.pdist(shown_vectors, scipy_distance).mean())
        if shown_vectors and truth_vectors:
            nearest = distance.cdist(truth_vectors, shown_vectors, scipy_distance).min(axis=1)
            similarities.append(np.mean(1 / (1 + nearest) if scipy_distance == "euclidean" else 1 - nearest))
    return {"diversity@5": np.mean(diversities), "truth_similarity@5": np.mean(similarities)}


def compute_tag_similarity(dataset):
    tags_by_item = {}
    for item, genres in dataset.catalog[["item", "genres"]].to_numpy():
        tags = json.loads(genres) if isinstance(genres, str | bytes) else genres
        if isinstance(tags, list) and tags:
            tags_by_item[item] = tags
    all_tags = sorted({tag for tags in tags_by_item.values() for tag in tags})
    vectors = {item: np.array([tag in tags for tag in all_tags]) for item, tags in tags_by_item.items()}
    return compute_similarity(dataset.lists, dataset.relevant_items, vectors, "jaccard")


def compute_overlap(dataset):
    baseline_lists = as_lists(dataset.shuffled_predictions)
    depths = np.arange(1, OVERLAP_DEPTH + 1)
    overlaps_by_user = [
        [len(set(items[:depth]) & set(baseline_lists.get(user, [])[:depth])) / depth for depth in depths]
        for user, items in dataset.lists.items()
    ]
    overlaps = np.mean(overlaps_by_user, axis=0)
    rbo = overlaps[-1] * 0.9**OVERLAP_DEPTH + 0.1 * overlaps @ 0.9 ** (depths - 1)
    return {"overlap@8": overlaps[-1], "rbo@8": rbo}


def compute_classification(dataset):
    """Compute per-user rows with scikit-learn, for the 15 users with the most hits and for 5 others."""
    # scikit-learn has no equivalent of an empty rank.
    full_users = [user for user, items in dataset.top_k.items() if len(items) == K]
    by_hits = sorted(full_users, key=lambda user: -len(dataset.relevant_items[user] & set(dataset.top_k[user])))
    rows = {}
    for user in [*by_hits[:15], *full_users[:5]]:
        is_relevant = dataset.catalog["item"].isin(dataset.relevant_items[user]).to_numpy()
        is_shown = dataset.catalog["item"].isin(dataset.top_k[user]).to_numpy()
        tn, fp, fn, tp = sklearn_metrics.confusion_matrix(is_relevant, is_shown).ravel()
        rows[user] = {
            "tn_at_5": tn,
            "fp_at_5": fp,
            "fn_at_5": fn,
            "tp_at_5": tp,
            "f1_at_5": sklearn_metrics.f1_score(is_relevant, is_shown),
            "accuracy_at_5": sklearn_metrics.accuracy_score(is_relevant, is_shown),
            "mcc_at_5": sklearn_metrics.matthews_corrcoef(is_relevant, is_shown),
            "fpr_at_5": fp / (fp + tn),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def compute_graded(dataset):
    """Compute per-user rows of GRADED_METRICS with pytrec_eval, scikit-learn and NumPy."""
    rows = {}
    for user, grades in dataset.grades.items():
        if max(grades.values()) < dataset.min_relevance:
            continue
        items = dataset.lists[user]
        judgments = {"query": {str(item): int(grade) for item, grade in grades.items()}}
        run = {"query": {str(item): -float(index) for index, item in enumerate(items)} or {"none": 0.0}}
        evaluator = pytrec_eval.RelevanceEvaluator(judgments, {"Rprec", "bpref"}, relevance_level=dataset.min_relevance)
        trec_values = evaluator.evaluate(run)["query"]

        listed_grades = np.pad([float(grades.get(item, 0)) for item in items], (0, K))
        gains = np.where(listed_grades >= dataset.min_relevance, 2**listed_grades - 1, 0)
        stop_probabilities = gains[:K] / 2.0**dataset.max_grade
        reach_probabilities = np.cumprod([1, *(1 - stop_probabilities[:-1])])
        rows[user] = {
            "r_precision": trec_values["Rprec"],
            "bpref": trec_values["bpref"],
            "dcg_at_5": sklearn_metrics.dcg_score([gains], [-np.arange(len(gains))], k=K),
            "rbp": 0.2 * (0.8 ** np.flatnonzero(gains)).sum(),
            "err_at_5": np.sum(reach_probabilities * stop_probabilities / np.arange(1, K + 1)),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def compute_predictive(predictions, truth, min_relevance):
    """Compute every predictive metric with scikit-learn and SciPy."""
    pairs = truth.merge(predictions, on=["user", "item"])
    grades = pairs["relevance"]
    scores = pairs["score"]
    values = {
        "mae": sklearn_metrics.mean_absolute_error(grades, scores),
        "mse": sklearn_metrics.mean_squared_error(grades, scores),
        "rmse": sklearn_metrics.mean_squared_error(grades, scores) ** 0.5,
        "r2": sklearn_metrics.r2_score(grades, scores),
        "explained_variance": sklearn_metrics.explained_variance_score(grades, scores),
        "log_loss": sklearn_metrics.log_loss(grades >= min_relevance, scores),
    }
    # SciPy warns about each user with constant values.
    with warnings.catch_warnings(action="ignore"):
        for name, correlate in (("spearman", stats.spearmanr), ("kendall", stats.kendalltau)):
            values[name] = np.nanmean(
                [correlate(rows["relevance"], rows["score"])[0] for _, rows in pairs.groupby("user")]
            )

    labeled = predictions.merge(truth, on=["user", "item"], how="left")
    labeled["is_hit"] = labeled["relevance"] >= min_relevance
    user_rows = [rows for _, rows in labeled.groupby("user") if rows["is_hit"].nunique() == 2]
    values["auc"] = np.mean([sklearn_metrics.roc_auc_score(rows["is_hit"], rows["score"]) for rows in user_rows])
    return values


def select_like(per_user, expected):
    """Return the users and columns of `per_user` that `expected` has, as a matrix."""
    return per_user.loc[expected.index, expected.columns].to_numpy(dtype=float)


def assert_classification_metrics_match(dataset, result):
    """Assert that each user's classification metrics equal scikit-learn's, and that they cover the catalog."""
    expected = compute_classification(dataset)
    per_user = collect_per_user(result)
    per_user = per_user[per_user["model"] == "original"]
    assert select_like(per_user, expected) == approx(expected.to_numpy())
    assert set(per_user[CONFUSION_MATRIX_COLUMNS].sum(axis=1)) == {len(dataset.catalog)}


def assert_graded_metrics_match(dataset):
    """Evaluate the graded metrics on `dataset`, and assert that each user's values equal the references."""
    expected = compute_graded(dataset)
    per_user = collect_per_user(dataset.evaluate_graded())
    assert len(per_user) == len(expected) > 30
    assert select_like(per_user, expected) == approx(expected.to_numpy())
