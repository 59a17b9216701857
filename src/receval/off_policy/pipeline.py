"""Run the kernel over an impression log, and validate the result."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from receval.config.off_policy import OffPolicySettings
from receval.off_policy.aggregation import build_kernel_config, collect_totals, sum_by_unit
from receval.off_policy.assumptions import validate_assumptions
from receval.off_policy.context import EstimationContext
from receval.off_policy.counters import LogCounter
from receval.off_policy.impression_log import ImpressionLog
from receval.off_policy.log_checks import validate_log
from receval.off_policy.position_bias import resolve_position_bias
from receval.off_policy.rows import WeightedImpressions
from receval.off_policy.totals import LogTotals
from receval.schema.quality_counters import QualityCounter
from receval.spark.caching import persist_temporarily
from receval.spark.progress import run_step


@contextmanager
def compute_weighted_impressions(
    log: ImpressionLog, settings: OffPolicySettings, first_position: int
) -> Iterator[WeightedImpressions]:
    """Yield the validated sums of `log`, which are cached for the duration of the block.

    The first pass assumes that positions start at `first_position`, and that -1 in a list is padding. If its counters
    contradict either, it is repeated.
    """
    spark = log.frame.sparkSession
    minus_one_is_an_item = False
    while True:
        with run_step(spark, "Resolving the position bias"):
            bias = resolve_position_bias(log, settings, first_position)
        config = build_kernel_config(settings, log.rewards, bias, first_position, minus_one_is_an_item)
        with persist_temporarily(sum_by_unit(log, settings, config)) as units:
            with run_step(spark, "Computing the importance weights"):
                totals = collect_totals(units, len(settings.policies))
            top_position = min(totals.impressions, default=first_position)
            is_padding_an_item = _is_padding_an_item(totals)
            if top_position >= first_position and not is_padding_an_item:
                with run_step(spark, "Validating the log"):
                    validate_log(log, settings, totals)
                    validate_assumptions(log, settings, totals, units)
                context = EstimationContext(settings, log.estimator, log.rewards, bias, first_position, totals)
                yield WeightedImpressions(log, units, context)
                return
        first_position = min(first_position, top_position)
        minus_one_is_an_item = minus_one_is_an_item or is_padding_an_item


def _is_padding_an_item(totals: LogTotals) -> bool:
    """Return whether the pass read -1 in a policy's list as padding, although the log has that item."""
    counters = totals.counters
    has_padding = any(counters.get_total(QualityCounter.EMPTY_SLOTS, index) for index in range(len(totals.policies)))
    return has_padding and counters.get_total(LogCounter.MINUS_ONE_ROWS) > 0
