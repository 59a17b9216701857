"""Beyond-accuracy metrics: catalog coverage, concentration of exposure, novelty and popularity bias."""

from __future__ import annotations

from pyspark.sql import Column
from pyspark.sql import functions as F

from receval.metrics import requirements
from receval.metrics.definitions import NON_NEGATIVE, MetricFamily, metric
from receval.metrics.item_counts import ItemCounts
from receval.metrics.ranked_user import RankedUser
from receval.schema.columns import Columns

BEYOND_ACCURACY = MetricFamily("beyond accuracy")


@metric(BEYOND_ACCURACY, "coverage", requirements=(requirements.CATALOG_SIZE,), is_item_level=True)
def coverage(items: ItemCounts, k: int) -> Column:
    """Catalog coverage: the fraction of the catalog that is in the top k of at least one user.

    It matches RePlay's Coverage. Use it to see whether the long tail is ever recommended. It ignores how often an item
    is recommended, and it grows with the number of users.
    """
    return F.expr(f"count_if({items.add_list_count(k)} > 0 and in_catalog) / {items.catalog_size}")


@metric(BEYOND_ACCURACY, "user_coverage")
def user_coverage(user: RankedUser, k: int) -> Column:
    """The fraction of users whose list has a length of at least k.

    It matches RecTools' SufficientReco. Use it to detect cold starts and short lists: user_coverage@1 is the fraction
    of users with any recommendation. It ignores which items are recommended.
    """
    return (user.add_list_column(Columns.LIST_LENGTH) >= k).cast("double")


@metric(BEYOND_ACCURACY, "novelty", value_range=NON_NEGATIVE, requirements=(requirements.POPULARITY,))
def novelty(user: RankedUser, k: int) -> Column:
    """Mean self-information of the top k: the mean of −log2(p), where p is the fraction of the history's users who
    interacted with the item.

    An item without interactions counts as having one user, as in RecTools' MeanInvUserFreq. It is undefined for an
    empty list. Use it to see how far a model departs from the most popular items. It ignores relevance.
    """
    return _build_top_k_mean(user, "novelty", "-log2(greatest(entry.users, 1) / history_users)", k)


@metric(BEYOND_ACCURACY, "popularity", better="lower", requirements=(requirements.POPULARITY,))
def popularity(user: RankedUser, k: int) -> Column:
    """Average recommendation popularity: the mean over the top k of the fraction of the history's users who interacted
    with the item.

    RecTools' AvgRecPopularity counts interactions instead of users. It is undefined for an empty list. Use it to
    measure popularity bias. It ignores relevance.
    """
    return _build_top_k_mean(user, "popularity", "entry.users / history_users", k)


@metric(BEYOND_ACCURACY, "gini", better="lower", requirements=(requirements.CATALOG_SIZE,), is_item_level=True)
def gini(items: ItemCounts, k: int) -> Column:
    """The Gini index of how often each catalog item is in a top k: 0 if all items are recommended equally often, and
    near 1 if only one is recommended.

    Items that are never recommended are included. Use it to measure fairness of exposure. It ignores the order within
    the top k.
    """
    catalog_size = items.catalog_size
    list_count = f"if(in_catalog, {items.add_list_count(k)}, 0)"
    rank = items.add_rank(f"count_rank_{k}", list_count)
    weighted_sum = f"sum(double({catalog_size} + 1 - 2 * {rank}) * {list_count})"
    return F.expr(f"try_divide({weighted_sum}, double({catalog_size}) * sum({list_count}))")


@metric(BEYOND_ACCURACY, "entropy", value_range=NON_NEGATIVE, is_item_level=True)
def entropy(items: ItemCounts, k: int) -> Column:
    """The Shannon entropy, in bits, of the distribution of items over all users' top k.

    Recommenders calls it distributional coverage. Use it to measure the spread of exposure without a catalog. It
    ignores items that are never recommended.
    """
    list_count = items.add_list_count(k)
    total = f"sum({list_count})"
    return F.expr(f"log2({total}) - try_divide(sum({list_count} * log2({list_count})), {total})")


@metric(BEYOND_ACCURACY, "personalization", is_item_level=True)
def personalization(items: ItemCounts, k: int) -> Column:
    """Inter-list diversity: 1 − the mean over pairs of users of (items in both top k) / k.

    Users without a list are excluded. Use it to distinguish a personalized model from a most-popular list, which
    scores 0. It ignores relevance.
    """
    list_count = f"double({items.add_list_count(k)})"
    user_count = "double(sum(lists_started))"
    shared_item_count = f"sum({list_count} * ({list_count} - 1))"
    return F.expr(f"1 - try_divide({shared_item_count}, {user_count} * ({user_count} - 1) * {k})")


@metric(BEYOND_ACCURACY, "serendipity", requirements=(requirements.TRUTH_POPULARITY,))
def serendipity(user: RankedUser, k: int) -> Column:
    """Precision with popular items discounted: the sum of (1 − p) over the hits in the top k, divided by k, where p is
    the fraction of the history's users who interacted with the item.

    Other libraries each define serendipity differently, and this matches none of them. Use it to credit hits that a
    most-popular list would miss. It ignores what the user already knew.
    """
    hits = f"filter(truth, entry -> entry.relevant and entry.rank <= {k})"
    unexpectedness = f"aggregate({hits}, 0d, (total, entry) -> total + 1 - entry.users / history_users)"
    return user.add_list_column(f"serendipity_{k}", F.expr(f"{unexpectedness} / {k}"))


@metric(BEYOND_ACCURACY, "repeat_rate", better="neither", requirements=(requirements.SEEN,))
def repeat_rate(user: RankedUser, k: int) -> Column:
    """The fraction of the items in the top k that are in the user's own history.

    It equals 1 − RePlay's Novelty, and is undefined for an empty list. Use it to balance repeat consumption against
    discovery. It ignores relevance.
    """
    top_k = f"slice(top, 1, {k})"
    seen_count = f"size(filter(seen_ranks, rank -> rank <= {k}))"
    distinct_count = f"size(if(irregular, array_distinct({top_k}), {top_k}))"
    return user.add_list_column(f"repeat_rate_{k}", F.expr(f"try_divide({seen_count}, {distinct_count})"))


def _build_top_k_mean(user: RankedUser, name: str, value: str, k: int) -> Column:
    """Build the mean of `value`, a SQL expression of `entry`, over the non-null items in the top `k`."""
    entries = f"filter(slice(shown, 1, {k}), entry -> entry.item is not null)"
    mean = f"try_divide(aggregate({entries}, 0d, (total, entry) -> total + {value}), size({entries}))"
    return user.add_list_column(f"mean_{name}_{k}", F.expr(mean))
