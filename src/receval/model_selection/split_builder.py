"""Apply split rules to a log, and verify that each split has training and test interactions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pyspark.sql import functions as F

from receval import limits
from receval.config.splits import SplitRules
from receval.errors import InputError
from receval.model_selection import splitters
from receval.model_selection.coverage import TimeWindow
from receval.model_selection.interaction_log import InteractionLog, has_ids_and_time, validate_has_interactions
from receval.model_selection.parts import AssignedRows, Part
from receval.model_selection.splits import Split
from receval.model_selection.windows import compute_windows
from receval.schema.column_roles import normalize_name

CLICK_NAMES = frozenset({"click", "clicks", "view", "views"})
# In almost any log, this many rows show that some user has more than `n` events.
SAMPLE_ROW_COUNT = 100_000


def build_splits(log: InteractionLog, rules: SplitRules, as_folds: bool) -> list[Split]:
    """Return the splits of `log`, oldest first. They are numbered if `as_folds` is true.

    Raises:
        InputError: If the log does not cover a test window, or a split has no training or no test interactions.
    """
    windows: Sequence[TimeWindow | None] = [None]
    if log.timeline:
        windows = compute_windows(log.timeline, rules, log.settings)
    click_types = _read_click_types(log, rules) if rules.method == "sessions" else []
    cold_roles = [role for role in ("user", "item") if rules.drop_cold in (True, f"{role}s")]
    splits = []
    for fold, window in enumerate(windows, 1):
        assigned_rows = _assign_rows(log, rules, window, click_types)
        if cold_roles:
            assigned_rows = splitters.drop_cold_rows(assigned_rows, cold_roles)
        split = Split(log, rules, window, assigned_rows, fold if as_folds else None)
        _validate_parts(split)
        splits.append(split)
    return splits


def select_click_types(
    event_types: Sequence[str], first_event: Sequence[str | int] | None, objectives: Mapping[str, str]
) -> list[str]:
    """Return those of `event_types` of which only a session's next event is held out.

    Args:
        event_types: The event types of the log.
        first_event: The configured types, as the log or `objectives` names them. None selects clicks and views.
        objectives: The objective name of each event type.

    Raises:
        InputError: If `first_event` has an unknown type, or no type is selected.
    """
    aliases = {event_type: {event_type, objectives.get(event_type, event_type)} for event_type in event_types}
    configured_names = {str(name) for name in first_event or ()}
    if configured_names:
        click_types = [event_type for event_type, names in aliases.items() if names & configured_names]
    else:
        click_types = [
            event_type for event_type, names in aliases.items() if CLICK_NAMES.intersection(map(normalize_name, names))
        ]
    unknown_names = configured_names.difference(*aliases.values())
    if click_types and not unknown_names:
        return click_types
    cause = f'there is no event type "{min(unknown_names)}"' if unknown_names else "no event type is a click"
    example = event_types[0] if event_types else "view"
    raise InputError(
        f"events: {cause}. The types are {', '.join(event_types)}. Name those of which only the next event is held "
        f'out, as in first_event = ["{example}"], or [] for none.'
    )


def _read_click_types(log: InteractionLog, rules: SplitRules) -> list[str]:
    if not log.has_event_types or rules.first_event == []:
        return []
    rows = log.frame.select("_type").dropna().distinct().limit(limits.MAX_OBJECTIVES + 1).collect()
    event_types = sorted(row["_type"] for row in rows)
    return select_click_types(event_types, rules.first_event, log.settings.objectives or {})


def _assign_rows(
    log: InteractionLog, rules: SplitRules, window: TimeWindow | None, click_types: list[str]
) -> AssignedRows:
    if rules.method == "last":
        return splitters.split_last_events(log, rules.n, rules.seed)
    if rules.method == "random":
        return splitters.split_at_random(log, rules.share, rules.seed)
    filters = _build_calendar_filters(log, window) if window else _build_counter_filters(rules)
    if rules.method == "sessions":
        return splitters.split_sessions(log, filters, rules.seed, click_types)
    return splitters.split_by_time(log, filters)


def _build_calendar_filters(log: InteractionLog, window: TimeWindow) -> splitters.WindowFilters:
    timeline = log.timeline
    assert timeline
    return splitters.WindowFilters(
        is_before=timeline.build_before_filter(window.start),
        is_after=~timeline.build_before_filter(window.end) if window.end else F.lit(False),
        is_outlier=F.col("_time") > timeline.counts.end_time if timeline.counts.outlier_count else F.lit(False),
    )


def _build_counter_filters(rules: SplitRules) -> splitters.WindowFilters:
    """Build the filters for the counter values `rules.at` and `rules.until`. As SQL literals they are exact."""
    return splitters.WindowFilters(
        is_before=F.expr(f"_time < {rules.at}"),
        is_after=F.lit(False) if rules.until is None else F.expr(f"_time >= {rules.until}"),
        is_outlier=F.lit(False),
    )


def _validate_parts(split: Split) -> None:
    """Raise InputError if train or test has no interaction."""
    if not split.rules.drop_cold and _is_provably_non_empty(split):
        return
    # A calendar window is known to start after the log's first interaction, and "last" leaves one in train.
    has_train_rows = split.window is not None or split.rules.method == "last"
    parts = [Part.TEST] if has_train_rows else [Part.TRAIN, Part.TEST]
    for part in parts:
        if split.assigned_rows.select_part(part).where("_is_interaction").isEmpty():
            validate_has_interactions(split.log)
            cause = _describe_empty_part(split.rules, part)
            raise InputError(f"events: {split.label} has {cause}.{_describe_counter_range(split)}")


def _is_provably_non_empty(split: Split) -> bool:
    """Return True if train and test are known to have interactions without computing the split."""
    log = split.log
    if split.rules.method == "last":
        sample = log.frame.where(has_ids_and_time() & F.col("_is_target")).limit(SAMPLE_ROW_COUNT)
        users = sample.groupBy("_user").agg(F.count_distinct("_time", "_item").alias("event_count"))
        return not users.where(F.col("event_count") > split.rules.n).isEmpty()
    if split.rules.method == "time" and split.window and log.timeline:
        # The window then contains the log's last interaction.
        return split.window.end is None or split.window.end > log.timeline.last_time
    return False


def _describe_empty_part(rules: SplitRules, part: Part) -> str:
    if part is Part.TRAIN:
        remedy = "Lower `share`" if rules.method == "random" else "Move the start of the test window"
        return f"no training rows. {remedy}"
    causes = {
        "time": "The log has no interaction with a user and an item in that window",
        "sessions": "No session that starts in that window has two events with items that are in train",
        "last": f"No user has more than {rules.n} events, not counting duplicates, impressions and returns",
        "random": "No (user, item) pair was sampled",
    }
    alternative = ", or all test rows are cold" if rules.drop_cold else ""
    return f"no test rows. {causes[rules.method]}{alternative}"


def _describe_counter_range(split: Split) -> str:
    """Return a sentence with the range of the time column if the split is at a counter value."""
    if split.window or split.rules.at is None:
        return ""
    bounds = split.log.frame.agg(F.min("_time").cast("double"), F.max("_time").cast("double"))
    min_time, max_time = bounds.collect()[0]
    return f" The time column runs from {min_time:.15g} to {max_time:.15g}."
