"""Raise InputError for a log whose counters show that it is malformed, or does not match a policy."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from receval.config.off_policy import OffPolicySettings
from receval.errors import InputError
from receval.off_policy.columns import LogColumns
from receval.off_policy.counters import LogCounter
from receval.off_policy.impression_log import ImpressionLog
from receval.off_policy.totals import LogTotals

# In fewer rows, a pattern such as a reward in every row can be a coincidence or a small example.
MIN_EVIDENCE_ROWS = 30


def validate_log(log: ImpressionLog, settings: OffPolicySettings, totals: LogTotals) -> None:
    """Run every check. Only a suspicious counter costs a further query."""
    if not totals.row_count:
        raise InputError("log: it has no rows. Check its source and `where`.")
    has_users_and_requests = len(log.key_roles) == 2
    if has_users_and_requests and totals.counters.get_total(LogCounter.ROWS_BELOW_GAP):
        _validate_one_user_per_request(log)
    validate_rewards(log.rewards, totals)
    for (name, policy), policy_totals in zip(settings.policies.items(), totals.policies, strict=True):
        if policy.score and totals.row_count == totals.request_count:
            raise InputError(
                f"policies: {name} has nothing to reorder, as every request has one row. Check "
                f'"{log.get_source_column(LogColumns.REQUEST)}", or give the policy as lists or probabilities.'
            )
        if not policy_totals.listed_requests:
            cause = f'"{policy.score}" is missing in every row.' if policy.score else _describe_key_mismatch(log, name)
            raise InputError(f"policies: {name} matches no request. {cause}")


def validate_rewards(rewards: list[str], totals: LogTotals) -> None:
    """Raise InputError for a reward whose nulls are ambiguous, or that is 1 in every row."""
    counters = totals.counters
    for index, name in enumerate(rewards):
        null_count = counters.get_total(LogCounter.NULL_REWARDS, reward_index=index)
        zero_count = counters.get_total(LogCounter.ZERO_REWARDS, reward_index=index)
        if null_count and (zero_count or null_count == totals.row_count):
            raise InputError(
                f'log: "{name}" is missing in {null_count:,.0f} of {totals.row_count:,.0f} rows. If that means no '
                "reward, fill in 0. If the outcome is not known yet, exclude those requests with `where`."
            )
        is_always_one = counters.get_total(LogCounter.UNIT_REWARDS, reward_index=index) == totals.row_count
        if is_always_one and totals.row_count >= MIN_EVIDENCE_ROWS:
            raise InputError(f'log: "{name}" is 1 in every row. The log must also have the impressions with no reward.')


def _validate_one_user_per_request(log: ImpressionLog) -> None:
    """Raise InputError if the rows of one request are split between users.

    Requests may also be numbered separately for each user. Those share positions, and the parts of one request do not.
    """
    parts = log.frame.groupBy(LogColumns.REQUEST, LogColumns.USER).agg(
        F.collect_list(LogColumns.POSITION).alias("positions")
    )
    requests = parts.groupBy(LogColumns.REQUEST).agg(F.collect_list("positions").alias("parts"))
    all_positions = F.flatten("parts")
    split_requests = requests.where((F.size("parts") > 1) & (F.array_distinct(all_positions) == all_positions))
    if example := split_requests.select(LogColumns.REQUEST).first():
        user_column = log.get_source_column(LogColumns.USER)
        raise InputError(
            f'log: the rows of request "{str(example.request)[:80]}" differ in "{user_column}", or only some have it. '
            'Give each row its request\'s user, or set columns={"user": ""}.'
        )


def _describe_key_mismatch(log: ImpressionLog, policy_name: str) -> str:
    lists = log.policy_lists[policy_name]
    key_names = " and ".join(map(log.get_source_column, lists.key_roles))
    list_keys = _sample_keys(lists.input.frame, LogColumns.USER) or "(none)"
    log_keys = _sample_keys(log.frame, lists.log_key_sql)
    return f"Its lists are for the {key_names} {list_keys}, and the log has {log_keys}."


def _sample_keys(rows: DataFrame, key_sql: str) -> str:
    key = F.expr(key_sql)
    samples = rows.where(key.isNotNull()).select(key.cast("string")).distinct().limit(3).collect()
    return ", ".join(str(row[0])[:40] for row in samples)
