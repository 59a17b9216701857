"""Classification metrics, which treat the top k as a binary prediction for every item in the catalog."""

from __future__ import annotations

from pyspark.sql import Column
from pyspark.sql import functions as F

from receval.metrics import requirements
from receval.metrics.definitions import NON_NEGATIVE, MetricFamily, metric
from receval.metrics.ranked_user import RankedUser, divide_or_zero
from receval.spark.sql import build_raise_error

CLASSIFICATION = MetricFamily("classification", is_always_defined=True)


@metric(CLASSIFICATION, "tp", value_range=NON_NEGATIVE)
def true_positives(user: RankedUser, k: int) -> Column:
    """True positives: the number of relevant items in the top k.

    Use it for the confusion matrix. It ignores how many relevant items the user has.
    """
    return user.count_hits(k)


@metric(CLASSIFICATION, "fp", better="lower", value_range=NON_NEGATIVE)
def false_positives(user: RankedUser, k: int) -> Column:
    """False positives: k − tp. An empty rank in a short list counts as one, as in precision and in RecTools.

    Use it for the confusion matrix. It also counts items that the user would have liked but never saw.
    """
    return k - user.count_hits(k)


@metric(CLASSIFICATION, "fn", better="lower", value_range=NON_NEGATIVE)
def false_negatives(user: RankedUser, k: int) -> Column:
    """False negatives: the number of relevant items that are not in the top k.

    Use it for the confusion matrix. It ignores whether a list of length k could have held them.
    """
    return user.truth_size - user.count_hits(k)


@metric(CLASSIFICATION, "tn", value_range=NON_NEGATIVE, requirements=(requirements.CATALOG_SIZE,))
def true_negatives(user: RankedUser, k: int) -> Column:
    """True negatives: catalog size − tp − fp − fn.

    Use it for the confusion matrix. It mostly reflects the size of the catalog.
    """
    count = F.lit(user.catalog_size) - false_negatives(user, k) - k
    size_error = build_raise_error(
        "catalog: its size,",
        str(user.catalog_size),
        f"is less than k = {k} plus a user's missed items. Give the whole catalog, or a smaller k.",
    )
    return F.when(count >= 0, count.cast("double")).otherwise(F.expr(size_error))


@metric(CLASSIFICATION, "f1")
def f1(user: RankedUser, k: int) -> Column:
    """F1 score, the harmonic mean of precision and recall: 2 × hits / (k + relevant items).

    Use it for one number that balances precision and recall. It ignores order.
    """
    return 2 * user.count_hits(k) / (user.truth_size + k)


@metric(CLASSIFICATION, "accuracy", requirements=(requirements.CATALOG_SIZE,))
def accuracy(user: RankedUser, k: int) -> Column:
    """The fraction of the catalog that is classified correctly: (tp + tn) / catalog size.

    Use it only for small catalogs. In a large catalog it is near 1 for any model.
    """
    return (user.count_hits(k) + true_negatives(user, k)) / F.lit(user.catalog_size)


@metric(CLASSIFICATION, "fpr", better="lower", requirements=(requirements.CATALOG_SIZE,))
def false_positive_rate(user: RankedUser, k: int) -> Column:
    """False positive rate: fp / (fp + tn).

    Use it with recall to plot an ROC curve. In a large catalog it is near 0 for any model.
    """
    fp = false_positives(user, k)
    return divide_or_zero(fp, fp + true_negatives(user, k))


@metric(CLASSIFICATION, "mcc", value_range=(-1, 1), requirements=(requirements.CATALOG_SIZE,))
def matthews_correlation(user: RankedUser, k: int) -> Column:
    """Matthews correlation coefficient (MCC): (tp·tn − fp·fn) / √((tp + fp)(tp + fn)(tn + fp)(tn + fn)).

    It is 0 where the divisor is 0, as in scikit-learn. Use it to summarize the whole confusion matrix in one number,
    on which a random model scores 0. It ignores order.
    """
    tp = true_positives(user, k)
    fp = false_positives(user, k)
    fn = false_negatives(user, k)
    tn = true_negatives(user, k)
    return divide_or_zero(tp * tn - fp * fn, F.sqrt((tn + fp) * (tn + fn) * (tp + fp) * (tp + fn)))
