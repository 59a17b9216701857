"""Similarity metrics, which compare items by their features, or one model's lists with the baseline's."""

from __future__ import annotations

import math
from functools import partial

from pyspark.sql import Column
from pyspark.sql import functions as F

from receval.metrics import requirements
from receval.metrics.definitions import NON_NEGATIVE, MetricFamily, metric
from receval.metrics.kernels.calibration import SMOOTHING, compute_calibration
from receval.metrics.kernels.distances import compute_diversity, compute_truth_similarity
from receval.metrics.kernels.rank_statistics import compute_rank_biased_overlap
from receval.metrics.ranked_user import RankedUser
from receval.spark.udfs import create_batch_udf

SIMILARITY = MetricFamily("similarity")


@metric(
    SIMILARITY, "diversity", value_range=NON_NEGATIVE, requirements=(requirements.FEATURES,), settings=("distance",)
)
def diversity(user: RankedUser, k: int) -> Column:
    """Intra-list diversity (ILD): the mean distance over the pairs of items in the top k.

    It corresponds to RecTools' IntraListDiversity. The distance is `metric_options.distance`, as SciPy defines it: by
    default cosine for vectors and Jaccard for tags. It is undefined if fewer than two items have features. Use it to
    detect lists of near-duplicates. It ignores relevance.
    """
    kernel = partial(compute_diversity, distance=_get_distance(user), has_tags=not user.has_vectors)
    shown_features = _build_feature_columns(f"slice(shown, 1, {k})", "features")
    return user.add_list_column(f"diversity_{k}", create_batch_udf(kernel)(*shown_features))


@metric(
    SIMILARITY,
    "truth_similarity",
    value_range=(-1, 1),
    requirements=(requirements.FEATURES, requirements.TRUTH_FEATURES),
    settings=("distance",),
)
def truth_similarity(user: RankedUser, k: int) -> Column:
    """The mean over the relevant items of the similarity to the nearest item in the top k.

    Similarity is 1 − distance, or 1 / (1 + distance) for the Euclidean distance. It is undefined unless a relevant
    item and a recommended item have features. Use it to credit near misses. It ignores whatever the features do not
    describe.
    """
    kernel = partial(compute_truth_similarity, distance=_get_distance(user), has_tags=not user.has_vectors)
    truth_features = _build_feature_columns("filter(truth, entry -> entry.relevant)", "features")
    shown_features = _build_feature_columns(f"slice(shown, 1, {k})", "features")
    return user.add_list_column(f"truth_similarity_{k}", create_batch_udf(kernel)(*truth_features, *shown_features))


@metric(
    SIMILARITY,
    "calibration",
    better="lower",
    value_range=(0, -math.log2(SMOOTHING)),
    requirements=(requirements.TAGS, requirements.TAG_DISTRIBUTION),
)
def calibration(user: RankedUser, k: int) -> Column:
    """The KL divergence Σ p·log2(p / (0.99 q + 0.01 p)) over tags, where p is the distribution of tags in the user's
    history, and q is their distribution in the top k.

    This is the miscalibration measure of Steck (2018). An item's weight is split evenly over its tags. It is undefined
    unless both the history and the top k have a tagged item. Use it to see whether the lists crowd out a user's minor
    interests. It ignores relevance.
    """
    shown_tags = _build_feature_columns(f"slice(shown, 1, {k})", "tags")
    udf = create_batch_udf(compute_calibration)
    return user.add_list_column(f"calibration_{k}", udf("taste.tag", "taste.share", *shown_tags))


@metric(SIMILARITY, "overlap", better="neither", requirements=(requirements.BASELINE,))
def overlap(user: RankedUser, k: int) -> Column:
    """The number of items in both this model's top k and the baseline's top k, divided by k.

    Use it to see how much a launch would change the lists. It ignores order and relevance.
    """
    return user.add_list_column(f"overlap_{k}", F.expr(f"size(filter(shared_from, depth -> depth <= {k})) / {k}"))


@metric(SIMILARITY, "rbo", better="neither", requirements=(requirements.BASELINE,), settings=("rbo_persistence",))
def rank_biased_overlap(user: RankedUser, k: int) -> Column:
    """Rank-biased overlap (RBO) with the baseline's list, extrapolated from depth k (Webber et al., 2010).

    The formula is A(k)·p^k + (1 − p) Σ A(d)·p^(d − 1) over the depths d ≤ k, where A(d) is overlap@d, and p is
    `rbo_persistence`, 0.9 by default. Use it when changes at the top of the list matter most. It ignores relevance.
    """
    kernel = partial(compute_rank_biased_overlap, k=k, persistence=user.options.rbo_persistence)
    return user.add_list_column(f"rbo_{k}", create_batch_udf(kernel)("shared_from"))


def _get_distance(user: RankedUser) -> str:
    """Return the configured distance, or the default for the catalog's kind of features."""
    default_distance = "cosine" if user.has_vectors else "jaccard"
    return user.options.distance or default_distance


def _build_feature_columns(entries: str, attribute: str) -> list[Column]:
    """Build the length of each entry's array `attribute`, and the concatenation of those arrays.

    Entries whose `attribute` is null are skipped. Arrow converts two flat lists much faster than one nested list.
    """
    arrays = f"filter({entries}, entry -> entry.{attribute} is not null).{attribute}"
    return [F.expr(f"transform({arrays}, elements -> size(elements))"), F.expr(f"flatten({arrays})")]
