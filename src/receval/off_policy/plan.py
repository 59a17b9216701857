"""Validate the settings of an off-policy evaluation, all at once and without Spark."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from receval import limits
from receval.config.gate_validation import GateableMetric, GateScope, parse_gates, validate_gates
from receval.config.gates import Gate
from receval.config.off_policy import LOGGING_POLICY, REWARD_METRIC, OffPolicySettings
from receval.config.ranking import RankingSettings
from receval.config.validation import ConfigProblems, drop_unset, parse_valid_settings, skip_empty_day, validate_dates
from receval.metrics.definitions import NON_NEGATIVE
from receval.schema.quality_counters import IMPRESSION_LOG_COUNTERS

RANKING_ONLY_KEYS = RankingSettings.model_fields.keys() - OffPolicySettings.model_fields.keys()
GATE_SCOPE = GateScope(
    metrics={REWARD_METRIC: GateableMetric(NON_NEGATIVE)},
    score_metric=GateableMetric(NON_NEGATIVE),
    counters=IMPRESSION_LOG_COUNTERS,
    unknown_metric_hint="The only metric of a log is reward, as in gain(click.reward) >= 0",
)


@dataclass(frozen=True)
class OffPolicyPlan:
    """Validated settings, with their parsed gates."""

    settings: OffPolicySettings
    gates: tuple[Gate, ...]


def plan_off_policy_run(values: Mapping[str, Any]) -> OffPolicyPlan:
    """Validate the settings in `values`, where None stands for a default.

    Raises:
        ConfigError: With every problem that was found.
        EmptyDay: If the run's date is one of `empty_days`.
    """
    problems = ConfigProblems()
    applicable_values = {}
    for key, value in drop_unset(values).items():
        if key in RANKING_ONLY_KEYS:
            problems.append(f"{key}: this setting is for `evaluate`, and does not apply to a `log`.")
        else:
            applicable_values[key] = value
    specified_keys = applicable_values.keys()
    settings = parse_valid_settings(applicable_values, problems, OffPolicySettings)
    gates = parse_gates(settings.gates, problems)
    problems.extend(_find_input_problems(settings, specified_keys, gates))
    problems.extend(_find_estimator_problems(settings))
    validate_dates(settings, specified_keys, problems)
    validate_gates(gates, GATE_SCOPE, settings, specified_keys, problems)
    problems.raise_if_any()
    skip_empty_day(settings)
    return OffPolicyPlan(settings, gates)


def _find_input_problems(
    settings: OffPolicySettings, specified_keys: Collection[str], gates: Sequence[Gate]
) -> Iterator[str]:
    if "log" not in specified_keys:
        yield "log: this setting is required."
    if LOGGING_POLICY in settings.policies:
        yield f'policies: "{LOGGING_POLICY}" is the name of the logging policy. Choose another name.'
    if "" in settings.policies:
        yield "policies: each needs a name."
    if len(settings.policies) >= limits.MAX_MODELS:
        yield f"policies: a run takes up to {limits.MAX_MODELS - 1}."
    if settings.rewards and len(settings.rewards) > limits.MAX_OBJECTIVES:
        yield f"rewards: a run takes up to {limits.MAX_OBJECTIVES}."
    if settings.rewards and (unknown_rewards := set(settings.weights or ()) - set(settings.rewards)):
        yield f"weights: `rewards` lacks {', '.join(sorted(unknown_rewards))}."
    unknown_policies = {gate.model for gate in gates if gate.model} - {LOGGING_POLICY, *settings.policies}
    if unknown_policies and settings.policies:
        yield f"gates: there is no policy {', '.join(sorted(unknown_policies))}."
    if settings.segments and not settings.segments.by:
        yield "segments: name at least one column."


def _find_estimator_problems(settings: OffPolicySettings) -> Iterator[str]:
    if settings.position_bias and settings.randomised:
        yield "position_bias: give it or `randomised`, not both."
    if settings.estimator in ("ips", "snips") and (settings.position_bias or settings.randomised):
        yield f"estimator: {settings.estimator} uses no position bias. Leave one of them out."
    if settings.statistics.test != "t":
        yield "statistics: the randomisation test is not valid for importance-weighted rewards. Leave `test` out."
    if settings.statistics.unit:
        yield "statistics: the sampling unit is the log's user column. Name another with `columns`."
