"""Raise InputError for a log that violates an estimator's assumptions in a way that its counters reveal."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy.special import bdtr, bdtrc

from receval.config.off_policy import OffPolicySettings
from receval.errors import InputError
from receval.lists.anomalies import ListCounter
from receval.lists.direction import validate_rank_direction, validate_score_direction
from receval.lists.dominant_user import LargestUser, can_dominate
from receval.off_policy.aggregation import drop_counter_rows
from receval.off_policy.columns import LogColumns, PolicyColumns
from receval.off_policy.counters import LogCounter
from receval.off_policy.impression_log import ImpressionLog
from receval.off_policy.log_checks import MIN_EVIDENCE_ROWS
from receval.off_policy.totals import LogTotals

# The probability, in each direction, that a statistical check raises on a valid log.
FALSE_POSITIVE_RATE = 1e-4
# Missing scores that misplace a smaller fraction of the rewarded rows move an estimate by about as little.
MAX_LEAKED_FRACTION = 0.001
# Advertisements and other modules take some positions. A filter on clicks removes most.
MAX_MISSING_POSITION_FRACTION = 0.5
# Propensities may have been rounded to two decimals.
PROPENSITY_TOLERANCE = 0.0051
# A shuffle may be seeded by user, which makes an item's count at a position vary more than a binomial one.
MAX_EXPOSURE_RATIO = 1.25
COMPLETE_LOG_REMEDY = (
    "Add the rows of the items that were shown and not clicked, with a reward of 0. If the log already has every "
    "item that was shown, set complete_log = true."
)


@dataclass(frozen=True)
class ScoreLeak:
    """The rows without a score, how many of them have a reward, and how many would if scores were missing at random."""

    unscored_row_count: float
    rewarded_count: float
    expected_count: float


def validate_assumptions(log: ImpressionLog, settings: OffPolicySettings, totals: LogTotals, units: DataFrame) -> None:
    """Run every check. Only a suspicious counter, or segments beside a user column, cost a further query."""
    if LogColumns.USER in log.key_roles and not settings.accept_dominant_user:
        _validate_user_ids(log, totals, units, has_segments=bool(settings.segment_names))
    if not settings.complete_log:
        _validate_completeness(log, settings, totals)
    if settings.policies and log.estimator != "position":
        _validate_propensities(log, settings, totals)
    for policy_index, name in enumerate(settings.policies):
        _validate_missing_scores(log, totals, policy_index, name)
        if name in log.policy_lists:
            _validate_list_direction(log, totals, policy_index, name)


def _validate_list_direction(log: ImpressionLog, totals: LogTotals, policy_index: int, name: str) -> None:
    def get_count(counter: str) -> int:
        return int(totals.counters.get_total(counter, policy_index))

    def describe_counting() -> str:
        return "counted once for each request"

    lists = log.policy_lists[name].input
    list_count = get_count(LogCounter.MULTI_ITEM_LISTS) - get_count(ListCounter.LEVEL_LISTS)
    validate_rank_direction(lists, list_count, get_count(ListCounter.REVERSED_LISTS), describe_counting)
    validate_score_direction(
        lists,
        list_count,
        rising_list_count=get_count(ListCounter.RISING_LISTS),
        rising_score_count=get_count(ListCounter.RISING_SCORES),
        get_example=describe_counting,
    )


def _validate_user_ids(log: ImpressionLog, totals: LogTotals, units: DataFrame, has_segments: bool) -> None:
    # Segments split a user over several rows of `units`, so the largest row is then not an upper bound.
    if not has_segments and not can_dominate(totals.max_unit_requests, totals.request_count, totals.unit_count):
        return
    by_user = (
        drop_counter_rows(units)
        .groupBy(LogColumns.USER, LogColumns.REQUEST)
        .agg(F.sum(LogColumns.REQUESTS).alias(LogColumns.REQUESTS))
    )
    largest = by_user.orderBy(F.desc(LogColumns.REQUESTS)).limit(2).collect()
    if len(largest) < 2 or largest[0].user is None:
        return
    if not can_dominate(largest[0].requests, totals.request_count, totals.unit_count):
        return
    user = LargestUser(
        id=str(largest[0].user)[:80],
        row_count=int(largest[0].requests),
        second_row_count=int(largest[1].requests),
        total_row_count=int(totals.request_count),
        user_count=by_user.count(),
    )
    if user.is_dominant:
        raise InputError(
            f'log: {log.get_source_column(LogColumns.USER)} "{user.id}" has {user.row_count:,} of '
            f"{user.total_row_count:,} requests, so it seems to be a placeholder for all anonymous visitors. As one "
            "sampling unit, it would hide real differences.\n"
            "Replace that id with null, which makes each of its requests a sampling unit, or exclude it with `where`. "
            "If it is one real user, set accept_dominant_user = true."
        )


def has_only_rewarded_rows(totals: LogTotals) -> bool:
    """Return whether every row has an outcome, in a log that does not mostly consist of whole pages.

    Whole pages can have a reward in every row, such as the time watched.
    """
    has_whole_pages = totals.counters.get_total(LogCounter.CONTIGUOUS_REQUESTS) > totals.request_count / 2
    is_all_rewarded = totals.counters.get_total(LogCounter.OUTCOME_ROWS) == totals.row_count
    return is_all_rewarded and totals.row_count >= MIN_EVIDENCE_ROWS and not has_whole_pages


def find_missing_positions(totals: LogTotals) -> tuple[float, float] | None:
    """Return the missing and the expected row count if most positions above the requests' last rows have no row.

    A position that no request has, such as a fixed advertisement's, is not expected.
    """
    missing_counts = totals.counters.get_by_position(LogCounter.MISSING_ROWS)
    expected_counts = totals.counters.get_by_position(LogCounter.EXPECTED_ROWS)
    missing_count = sum(missing_counts.get(position, 0) for position in totals.impressions)
    expected_count = sum(expected_counts.get(position, 0) for position in totals.impressions)
    is_sparse = missing_count >= MIN_EVIDENCE_ROWS and missing_count > MAX_MISSING_POSITION_FRACTION * expected_count
    return (missing_count, expected_count) if is_sparse else None


def _validate_completeness(log: ImpressionLog, settings: OffPolicySettings, totals: LogTotals) -> None:
    if has_only_rewarded_rows(totals):
        columns = " or ".join(f'"{name}"' for name in log.outcomes)
        raise InputError(
            f"log: {columns} is above 0 in all {totals.row_count:,.0f} rows, so the log seems to hold clicked "
            f"rows only.\n{COMPLETE_LOG_REMEDY}"
        )
    # Propensities weight each row independently, so a random sample of rows is valid unless a score reorders them.
    reorders_rows = any(policy.score or log.estimator == "position" for policy in settings.policies.values())
    if reorders_rows and (counts := find_missing_positions(totals)):
        missing_count, expected_count = counts
        positions = F.sort_array(F.collect_list(F.col(LogColumns.POSITION).cast("int")))
        requests = log.frame.groupBy(*log.key_roles).agg(positions.alias("positions"))
        (example,) = requests.orderBy(F.size("positions") - F.array_max("positions")).limit(1).collect()
        raise InputError(
            f"log: {missing_count:,.0f} of the {expected_count:,.0f} positions above the requests' last rows have no "
            f'row (for example request "{str(example.request)[:80]}" has only {example.positions[:10]}), so the log '
            "seems to hold clicked rows only, or a sample of rows. A policy cannot reorder those.\n"
            f"{COMPLETE_LOG_REMEDY}"
        )


def find_position_only_propensities(totals: LogTotals) -> dict[int, float]:
    """Return the propensity at each position if it differs between positions and never within one, or else nothing."""
    sums = totals.counters.get_by_position(LogCounter.PROPENSITY_SUM)
    squared_sums = totals.counters.get_by_position(LogCounter.SQUARED_PROPENSITY_SUM)
    propensities = {}
    for position, row_count in totals.impressions.items():
        mean = sums.get(position, 0) / row_count
        variance = squared_sums.get(position, 0) / row_count - mean**2
        if variance > 1e-9 * mean**2:
            return {}
        if row_count >= MIN_EVIDENCE_ROWS:
            propensities[position] = float(f"{mean:.6g}")
    return propensities if len(set(propensities.values())) > 1 else {}


def _validate_propensities(log: ImpressionLog, settings: OffPolicySettings, totals: LogTotals) -> None:
    """Reject examination probabilities. A true propensity is constant at a position only as 1/n for n items."""
    propensities = find_position_only_propensities(totals)
    if not propensities:
        return
    values = list(propensities.values())
    are_reciprocals = all(abs(value - 1 / round(1 / value)) <= PROPENSITY_TOLERANCE for value in values)
    is_possible = are_reciprocals and not _has_overexposed_item(log)
    # 1/position fits both meanings, and only the user can decide.
    is_ambiguous = all(upper > lower for upper, lower in pairwise(values)) and not settings.estimator
    if is_possible and not is_ambiguous:
        return
    message = (
        f'log: "{log.get_source_column(LogColumns.PROPENSITY)}" is a function of position alone in all '
        f"{totals.row_count:,.0f} rows ({values[0]:g} at position {min(propensities)}), so it seems to be the "
        "examination probability. A propensity is the probability that the logging policy put this item at this "
        f"position.\nSet position_bias = {values[:50]} and leave `estimator` out."
    )
    if is_possible:
        message += ' If each position does draw uniformly from its own items, set estimator = "snips".'
    raise InputError(message)


def _has_overexposed_item(log: ImpressionLog) -> bool:
    """Return whether an item is at a position significantly more often than its propensity allows."""
    by_item = log.frame.groupBy(LogColumns.POSITION, LogColumns.ITEM).agg(
        F.count("*").alias("rows"), F.max(LogColumns.PROPENSITY).alias("propensity")
    )
    by_position = by_item.groupBy(LogColumns.POSITION).agg(
        F.max("rows").alias("max_item_rows"), F.sum("rows").alias("rows"), F.max("propensity").alias("propensity")
    )
    for position in by_position.collect():
        max_fraction = min(1.0, MAX_EXPOSURE_RATIO * position.propensity + PROPENSITY_TOLERANCE)
        p_value = bdtrc(position.max_item_rows - 1, position.rows, max_fraction)
        # This is a Bonferroni correction for the position's 1 / propensity items.
        if p_value < FALSE_POSITIVE_RATE * position.propensity:
            return True
    return False


def find_score_leak(totals: LogTotals, policy_index: int, reward_index: int) -> ScoreLeak | None:
    """Test whether a score's absence depends on the reward, among the rows of partly scored lists.

    The test is stratified by position, because scores may be missing for deep positions, which also get less reward.
    """
    counters = totals.counters
    row_counts = counters.get_by_position(LogCounter.PARTLY_SCORED_ROWS, policy_index)
    unscored_counts = counters.get_by_position(LogCounter.UNSCORED_ROWS, policy_index)
    rewarded_counts = counters.get_by_position(LogCounter.REWARDED_PARTLY_SCORED_ROWS, policy_index, reward_index)
    expected_count = sum(
        rewarded_count * unscored_counts.get(position, 0) / row_counts[position]
        for position, rewarded_count in rewarded_counts.items()
    )
    observed_count = int(counters.get_total(LogCounter.REWARDED_UNSCORED_ROWS, policy_index, reward_index))
    zero_count = counters.get_total(LogCounter.ZERO_REWARDS, reward_index=reward_index)
    null_count = counters.get_total(LogCounter.NULL_REWARDS, reward_index=reward_index)
    if abs(observed_count - expected_count) <= MAX_LEAKED_FRACTION * (totals.row_count - zero_count - null_count):
        return None
    # A binomial with the same mean has heavier tails than the sum over the strata.
    trial_count = int(sum(rewarded_counts.values()))
    probability = min(1.0, expected_count / trial_count)
    lower_tail = bdtr(observed_count, trial_count, probability)
    upper_tail = bdtr(trial_count - observed_count, trial_count, 1 - probability)
    if min(lower_tail, upper_tail) >= FALSE_POSITIVE_RATE:
        return None
    return ScoreLeak(sum(unscored_counts.values()), observed_count, expected_count)


def _validate_missing_scores(log: ImpressionLog, totals: LogTotals, policy_index: int, name: str) -> None:
    for reward_index, reward in enumerate(log.rewards):
        if leak := find_score_leak(totals, policy_index, reward_index):
            raise InputError(
                f"policies: {name} has no score in {leak.unscored_row_count:,.0f} of {totals.row_count:,.0f} rows"
                f"{_describe_unscored_row(log, policy_index, name)}. Of those, {leak.rewarded_count:,.0f} have a "
                f'"{reward}", where {leak.expected_count:,.0f} would by chance. Missing scores sort last, so the '
                "order would leak the reward.\nScore every logged row, clicked or not. Only if the policy really "
                "ranks those items last, as it may new items, fill in a score below all others."
            )


def _describe_unscored_row(log: ImpressionLog, policy_index: int, name: str) -> str:
    if lists := log.policy_lists.get(name):
        if lists.input.has_item_lists:
            return ""
        rows = lists.input.frame
        score = F.col("rank" if "rank" in lists.input else "score")
    else:
        rows = log.frame
        score = F.col(PolicyColumns(policy_index).definition)
    example = rows.where(score.isNull() | F.isnan(score)).select(LogColumns.ITEM).first()
    return f' (for example item "{str(example.item)[:80]}")' if example else ""
