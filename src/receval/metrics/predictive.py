"""Predictive metrics, which compare predicted scores with ground truth grades.

The rating metrics use every (user, item) pair that has both a score and a grade, whether or not it is relevant.
"""

from __future__ import annotations

import math
from typing import Any

from pyspark.sql import Column
from pyspark.sql import functions as F

from receval.metrics import requirements
from receval.metrics.definitions import NON_NEGATIVE, RELEVANCE_SETTINGS, MetricFamily, RatioAggregation, metric
from receval.metrics.kernels.rank_statistics import compute_auc, compute_kendall_tau, compute_spearman
from receval.metrics.ranked_user import RankedUser
from receval.spark.sql import build_raise_error
from receval.spark.udfs import create_batch_udf

PREDICTIVE = MetricFamily("predictive")
AT_MOST_ONE = (-math.inf, 1)
# `metric_options.errors` selects between weighting pairs and weighting users equally.
ERROR_SETTINGS = ("errors",)

IS_PAIR = "grade is not null and predicted is not null"
ERROR = "(grade - predicted)"
SQUARED_ERROR = f"{ERROR} * {ERROR}"


def _sum_over_pairs(user: RankedUser, *values: str) -> tuple[Column, ...]:
    """Build the sum of each of `values` over the user's pairs, followed by the pair count.

    With `errors = "per_user"`, every term is divided by the pair count, so that each user has the weight 1.
    """
    pair_count = user.sum("1d", where=IS_PAIR)
    terms = [*(user.sum(value, where=IS_PAIR) for value in values), pair_count]
    if user.options.errors == "per_user":
        terms = [term / pair_count for term in terms]
    return tuple(F.when(pair_count > 0, term) for term in terms)


def _get_variance_tolerance(*terms: Any) -> Any:
    """Return a bound on the rounding error of n·Σy² − (Σy)² for constant grades y. `terms` end with Σy² and n."""
    *_, squared_grades, pair_count = terms
    return 1e-11 * squared_grades * pair_count


def _to_r_squared_ratio(squared_errors: Any, grades: Any, squared_grades: Any, pair_count: Any) -> tuple[Any, Any]:
    """Return the mean squared error and the variance of the grades, both multiplied by `pair_count` squared."""
    return squared_errors * pair_count, squared_grades * pair_count - grades * grades


def _to_variance_ratio(
    errors: Any, squared_errors: Any, grades: Any, squared_grades: Any, pair_count: Any
) -> tuple[Any, Any]:
    """Return the variances of the errors and of the grades, both multiplied by `pair_count` squared."""
    return squared_errors * pair_count - errors * errors, squared_grades * pair_count - grades * grades


@metric(
    PREDICTIVE,
    "mae",
    better="lower",
    value_range=NON_NEGATIVE,
    requirements=(requirements.RATINGS,),
    aggregation=RatioAggregation(),
    settings=ERROR_SETTINGS,
)
def mean_absolute_error(user: RankedUser) -> tuple[Column, ...]:
    """Mean absolute error (MAE): the mean of |grade − score| over (user, item) pairs.

    Use it for rating error in the unit of the ratings. It ignores order, and pairs without a prediction.
    """
    return _sum_over_pairs(user, f"abs({ERROR})")


@metric(
    PREDICTIVE,
    "mse",
    better="lower",
    value_range=NON_NEGATIVE,
    requirements=(requirements.RATINGS,),
    aggregation=RatioAggregation(),
    settings=ERROR_SETTINGS,
)
def mean_squared_error(user: RankedUser) -> tuple[Column, ...]:
    """Mean squared error (MSE): the mean of (grade − score)² over (user, item) pairs.

    Use it when large errors cost the most. It ignores order, and pairs without a prediction.
    """
    return _sum_over_pairs(user, SQUARED_ERROR)


@metric(
    PREDICTIVE,
    "rmse",
    better="lower",
    value_range=NON_NEGATIVE,
    requirements=(requirements.RATINGS,),
    aggregation=RatioAggregation(finalize=lambda mse: mse**0.5),
    settings=ERROR_SETTINGS,
)
def root_mean_squared_error(user: RankedUser) -> tuple[Column, ...]:
    """Root mean squared error (RMSE): the square root of the mean of (grade − score)² over (user, item) pairs.

    Use it to compare with published rating prediction results. It ignores order, and pairs without a prediction.
    """
    return mean_squared_error(user)


@metric(
    PREDICTIVE,
    "r2",
    value_range=AT_MOST_ONE,
    requirements=(requirements.RATINGS,),
    aggregation=RatioAggregation(
        terms=("squared_errors", "grades", "squared_grades", "pairs"),
        to_ratio=_to_r_squared_ratio,
        finalize=lambda unexplained: 1 - unexplained,
        zero_tolerance=_get_variance_tolerance,
        is_additive=False,
    ),
    settings=ERROR_SETTINGS,
)
def r_squared(user: RankedUser) -> tuple[Column, ...]:
    """The coefficient of determination (R²): 1 − mse / the variance of the grades.

    It matches scikit-learn, and is undefined if the grades are constant. Use it to compare with always predicting the
    mean, which scores 0. It ignores the order within a user's items.
    """
    return _sum_over_pairs(user, SQUARED_ERROR, "grade", "grade * grade")


@metric(
    PREDICTIVE,
    "explained_variance",
    value_range=AT_MOST_ONE,
    requirements=(requirements.RATINGS,),
    aggregation=RatioAggregation(
        terms=("errors", "squared_errors", "grades", "squared_grades", "pairs"),
        to_ratio=_to_variance_ratio,
        finalize=lambda unexplained: 1 - unexplained,
        zero_tolerance=_get_variance_tolerance,
        is_additive=False,
    ),
    settings=ERROR_SETTINGS,
)
def explained_variance(user: RankedUser) -> tuple[Column, ...]:
    """Explained variance: 1 − the variance of the errors / the variance of the grades.

    It matches scikit-learn. Use it together with r2: a difference between them indicates bias. It ignores a constant
    offset in the scores.
    """
    return _sum_over_pairs(user, ERROR, SQUARED_ERROR, "grade", "grade * grade")


@metric(
    PREDICTIVE,
    "log_loss",
    better="lower",
    value_range=NON_NEGATIVE,
    requirements=(requirements.RATINGS,),
    aggregation=RatioAggregation(),
    settings=(*ERROR_SETTINGS, *RELEVANCE_SETTINGS),
)
def log_loss(user: RankedUser) -> tuple[Column, ...]:
    """Log loss (binary cross-entropy): the mean over (user, item) pairs of −ln(score) for a relevant item, and
    −ln(1 − score) for any other.

    It matches scikit-learn. Use it when the scores are probabilities that feed a bid or an ensemble. It ignores pairs
    that are not in the ground truth.
    """
    likelihood = "if(relevant, predicted, 1 - predicted)"
    loss = f"-ln(greatest({likelihood}, {math.ulp(1)}d))"
    score_error = build_raise_error("log_loss: the score", "predicted", "is not a probability from 0 to 1.")
    return _sum_over_pairs(user, f"if(predicted between 0 and 1, {loss}, {score_error})")


@metric(PREDICTIVE, "spearman", value_range=(-1, 1), requirements=(requirements.RATINGS,))
def spearman(user: RankedUser) -> Column:
    """Spearman's rank correlation between a user's scores and grades.

    It matches SciPy, and is undefined if the scores or the grades are constant. Use it to measure the order among
    rated items. It ignores the size of the errors.
    """
    return user.add_list_column("spearman", create_batch_udf(compute_spearman)("truth.predicted", "truth.grade"))


@metric(PREDICTIVE, "kendall", value_range=(-1, 1), requirements=(requirements.RATINGS,))
def kendall(user: RankedUser) -> Column:
    """Kendall's tau-b rank correlation between a user's scores and grades.

    It matches SciPy, and is undefined if the scores or the grades are constant. Use it to measure how many pairs of
    rated items are in the right order. It ignores where in the list a discordant pair is.
    """
    return user.add_list_column("kendall", create_batch_udf(compute_kendall_tau)("truth.predicted", "truth.grade"))


@metric(PREDICTIVE, "auc", requirements=(requirements.SCORES,))
def area_under_curve(user: RankedUser) -> Column:
    """The area under the ROC curve (AUC) per user: the probability that a relevant item in the list has a higher score
    than an item in it that is not relevant. A tie counts as half.

    It matches scikit-learn's roc_auc_score for each user, and is undefined unless the list has both kinds of item. Use
    it for a ranker that scores candidates. It ignores missed items, and gives the top of the list no extra weight.
    """
    hit_ranks = F.expr("filter(truth, entry -> entry.relevant and entry.rank is not null).rank")
    return user.add_list_column("auc", create_batch_udf(compute_auc)("scores", hit_ranks))
