"""Resolve the columns of an impression log, and choose the estimator that they allow."""

from __future__ import annotations

import re

from pyspark.sql import types as T

from receval.config.off_policy import EstimatorName, OffPolicySettings
from receval.errors import ConfigError, InputError
from receval.inputs.builder import InputBuilder
from receval.inputs.expressions import Expression, parse_numbers
from receval.inputs.resolution import InputErrors
from receval.off_policy.columns import LogColumns, PolicyColumns, get_reward_column
from receval.schema.column_roles import FLAG_COLUMN_NAMES

REWARD_NAME_PATTERN = f"^({'|'.join(FLAG_COLUMN_NAMES)}|reward|label|cart|carts|orders)$"
RANK_NAME_PATTERN = r"(?i:(^|[\W_])(rank|position|pos)$)|[a-z](Rank|Position)$"


def resolve_reward_names(log: InputBuilder, settings: OffPolicySettings) -> list[str]:
    """Return the reward columns: those in `rewards`, else those in `weights`, else those with conventional names."""
    names = settings.rewards or list(settings.weights or ())
    if not names:
        names = [log.resolver.column_names[index] for index in log.resolver.find_unassigned(REWARD_NAME_PATTERN)]
    if not names:
        raise InputError(
            f'log: found no reward column. {log.resolver.describe_columns()} Name it, as in rewards=["click"].'
        )
    return list(dict.fromkeys(names))


def resolve_policy_and_reward_columns(
    log: InputBuilder, settings: OffPolicySettings, rewards: list[str]
) -> dict[str, str]:
    """Return the SQL of each policy's column and each reward, by working column name."""
    columns = {}
    for index, (name, policy) in enumerate(settings.policies.items()):
        if policy.column:
            purpose = f"the {policy.kind} of {name}"
            columns[PolicyColumns(index).definition] = resolve_named_column(log, policy.column, purpose)
    for index, reward in enumerate(rewards):
        columns[get_reward_column(index)] = resolve_named_column(log, reward, "a reward")
    return columns


def resolve_named_column(log: InputBuilder, name: str, purpose: str) -> str:
    """Return the SQL that reads the column `name` as numbers, and withdraw that column from role inference."""
    indexes = log.resolver.find_by_name(name)
    if len(indexes) != 1:
        raise InputError(f'log: there is no column "{name}" for {purpose}. {log.resolver.describe_columns()}')
    log.resolver.assigned_indexes.update(indexes)
    column = log.columns[indexes[0]]
    _validate_scalar(column, "numbers")
    return parse_numbers(column, log.table.has_decimal_comma).sql


def resolve_ids(log: InputBuilder) -> dict[str, Expression]:
    """Return those of the request, the user and the item that the log has. An empty text id is null."""
    ids_by_role: dict[str, Expression] = {}
    for role in (LogColumns.REQUEST, LogColumns.USER, LogColumns.ITEM):
        if column := log.resolve_column(role):
            _validate_scalar(column, "ids")
            ids = log.parse_ids(column)
            ids_by_role[role] = ids.with_sql(f"nullif({ids.sql}, '')", T.StringType()) if ids.is_text else ids
    return ids_by_role


def _validate_scalar(column: Expression, expected_values: str) -> None:
    if column.is_list:
        raise column.create_type_error(f"single {expected_values} (a log has a row per shown item)")


def resolve_position(log: InputBuilder, ids: dict[str, Expression]) -> str:
    """Return the SQL of the position, which only a log without requests may lack. Also require an item."""
    required_roles = [LogColumns.ITEM]
    if LogColumns.REQUEST in ids:
        required_roles.append(LogColumns.POSITION)
    missing_roles = [role for role in required_roles if not (role in ids or log.resolve_column(role))]
    if missing_roles:
        raise InputErrors(*(str(log.resolver.create_missing_error(role)) for role in missing_roles))
    position = log.resolve_numeric_column(LogColumns.POSITION)
    return position.sql if position else "1d"


def choose_estimator(log: InputBuilder, settings: OffPolicySettings, has_requests: bool) -> EstimatorName:
    """Return the configured or the default estimator. Raise if the log or the policies do not suit it."""
    is_position_requested = bool(settings.estimator == "position" or settings.position_bias or settings.randomised)
    has_propensity = not is_position_requested and log.resolve_numeric_column(LogColumns.PROPENSITY) is not None
    default_estimator: EstimatorName = "snips" if has_propensity else "position"
    estimator = settings.estimator or default_estimator
    policy_kinds = {policy.kind for policy in settings.policies.values()}

    if estimator != "position" and not has_propensity:
        cause = log.resolver.create_missing_error(LogColumns.PROPENSITY)
        raise InputError(f"The {estimator} estimator needs the logging policy's propensities. {cause}")
    if estimator == "position" and "probability" in policy_kinds:
        if is_position_requested:
            hint = "Leave `position_bias` and `randomised` out."
        else:
            hint = str(log.resolver.create_missing_error(LogColumns.PROPENSITY))
        raise InputError(f"A policy given as probabilities needs the ips or snips estimator, and a propensity. {hint}")
    if estimator == "position" and settings.clip:
        raise ConfigError("clip: it is for the ips and snips estimators, and this run uses position.")
    uses_position_bias = estimator == "position" and (is_position_requested or bool(policy_kinds))
    if not has_requests and (uses_position_bias or "score" in policy_kinds):
        cause = log.resolver.create_missing_error(LogColumns.REQUEST)
        raise InputError(f"To reorder the items that were shown together, the log needs requests. {cause}")
    return estimator


def validate_policy_columns(log: InputBuilder, settings: OffPolicySettings, rewards: list[str]) -> None:
    """Raise InputError for a policy whose column seems to be a rank, or is one of the `rewards`."""
    reward_indexes = {index for name in rewards for index in log.resolver.find_by_name(name)}
    for name, policy in settings.policies.items():
        if policy.score and re.search(RANK_NAME_PATTERN, policy.score):
            raise InputError(
                f'policies: the highest score comes first, but "{policy.score}" of {name} is named like a rank. Give '
                "its negative, in a column with another name."
            )
        if policy.column and reward_indexes.intersection(log.resolver.find_by_name(policy.column)):
            raise InputError(
                f"policies: {name} is given by a reward column, which no ranker knows in advance. If that column is "
                "not a reward, name the others in `rewards`."
            )


def find_outcome_flags(log: InputBuilder) -> dict[str, str]:
    """Return, for each unused column that is named like a reward, SQL for whether it is set. The SQL never raises."""
    flags = {}
    for index in log.resolver.find_unassigned(REWARD_NAME_PATTERN):
        name = log.resolver.column_names[index]
        column = log.columns[index]
        if isinstance(column.data_type, T.NumericType | T.BooleanType):
            flags[name] = f"nanvl(double({column.sql}), 0d) > 0"
        elif isinstance(column.data_type, T.StringType):
            flags[name] = f"lower({column.sql}) in ('1', '1.0', 'true')"
    return flags
