"""Build a run's headline: its verdict, the warnings that qualify it, and its tone."""

from __future__ import annotations

import math
from collections.abc import Iterator

from receval.report.blocks import Headline, Tone
from receval.report.changes import describe_change
from receval.report.exclusions import describe_exclusions
from receval.report.findings import Finding, classify_comparison, select_primary_and_baseline, select_primary_rows
from receval.report.formatting import (
    format_compared_values,
    format_confidence_level,
    format_lift_suffix,
    format_metric_label,
    format_number,
    has_interval,
    join_names,
    quote_name,
)
from receval.report.grouping import group_rows
from receval.report.regressions import MAX_DESCRIBED_MODELS, describe_regressions, has_regression
from receval.schema.columns import ROLLOUT_SEGMENT
from receval.schema.metadata import GateStatus
from receval.schema.quality_counters import QualityCounter
from receval.schema.rows import SCORE, ComparisonRow
from receval.schema.run import Run

# The headline mentions these two fractions only from these values on.
LARGE_TIED_SPLIT_FRACTION = 0.05
LARGE_UNSERVED_FRACTION = 0.005
MAX_WITHHELD_REASONS = 3
COMPARISON_PHRASES = {
    Finding.BETTER: "is significantly better than",
    Finding.WORSE: "is significantly worse than",
    Finding.HIGHER: "is significantly higher than",
    Finding.LOWER: "is significantly lower than",
    Finding.NOT_SIGNIFICANT: "is not significantly different from",
    Finding.IDENTICAL: "is the same as",
    Finding.UNTESTED: "is compared with",
}


def build_headline(run: Run) -> Headline:
    """Return what a reader must know about `run` before acting on it."""
    limitations = list(_describe_limitations(run))
    verdict = [*_describe_gate_failures(run)]
    if run.metadata.change:
        verdict += describe_change(run.metadata.change)
    verdict += _describe_single_model(run)
    verdict += _describe_best_models(run)
    verdict += _describe_rollout(run)
    verdict += _describe_comparisons(run)
    verdict += limitations

    warnings = [
        *(f"Inconclusive: {message}" for message in _list_gate_messages(run, "inconclusive")),
        *_describe_withheld_tests(run),
        *_describe_missing_lists(run),
        *_describe_worse_majority_arm(run),
        *describe_regressions(run),
        *describe_exclusions(run, _select_described_models(run)),
    ]

    gate_notes = _list_gate_messages(run, "failed")
    if run.metadata.gates and run.passed:
        gate_notes.append("No gate failed.")
    tone = _choose_tone(run, has_caveats=bool(warnings or limitations))
    return Headline(verdict, warnings, tone, gate_notes)


def _choose_tone(run: Run, has_caveats: bool) -> Tone:
    findings = {
        classify_comparison(run, row)
        for row in select_primary_rows(run, run.tables.comparisons)
        if row.model == run.primary_model or run.metadata.arms
    }
    if not run.passed or not run.metadata.complete or Finding.WORSE in findings:
        return Tone.FAILURE
    if has_caveats or has_regression(run):
        return Tone.WARNING
    if findings == {Finding.BETTER}:
        return Tone.SUCCESS
    # An improvement in only some objectives, or over only some baselines, is not a success.
    return Tone.WARNING if Finding.BETTER in findings else Tone.NEUTRAL


def _list_gate_messages(run: Run, status: GateStatus) -> list[str]:
    return [gate_result.message for gate_result in run.metadata.gates if gate_result.status == status]


def _describe_gate_failures(run: Run) -> Iterator[str]:
    if failure_count := len(_list_gate_messages(run, "failed")):
        yield f"{failure_count} of {len(run.metadata.gates)} gate checks failed."


def _describe_single_model(run: Run) -> Iterator[str]:
    """State the primary metric of a run with one model, unless the description of its change already does."""
    if len(run.models) > 1:
        return
    change = run.metadata.change
    for row in select_primary_rows(run, run.tables.summary):
        if change and (change.objective, change.metric) == (row.objective, row.metric):
            continue
        label = "Score" if row.metric == SCORE else format_metric_label(row)
        interval = ""
        if has_interval(row):
            interval = f" ({format_confidence_level(run)} confidence interval {row.low:.4f} to {row.high:.4f})"
        yield f"{label}: {format_number(row.value)}{interval}."


def _describe_best_models(run: Run) -> Iterator[str]:
    rows = {(row.model, row.objective): row for row in select_primary_rows(run, run.tables.summary)}
    for leader in run.metadata.leaders:
        if leader.alike:
            names = join_names([quote_name(model) for model in leader.alike])
            verb = "is" if len(leader.alike) == 1 else "are"
            comparison = f"{names} {verb} not significantly different from it"
        else:
            comparison = "it is significantly better than every other model"
        row = rows[leader.best, leader.objective]
        value = f"{format_metric_label(row)} {format_number(row.value)}"
        yield f"The best of {len(run.models)} models is {quote_name(leader.best)}, with {value}; {comparison}."


def _describe_rollout(run: Run) -> Iterator[str]:
    if not run.metadata.arms:
        return
    arm_rows = [row for row in select_primary_rows(run, run.tables.segments) if row.segment == ROLLOUT_SEGMENT]
    user_counts = {
        arm: max((row.users or 0 for row in arm_rows if row.segment_value == arm), default=0)
        for arm in run.metadata.arms
    }
    total_count = sum(user_counts.values()) or 1
    fractions = [f"{arm} served {user_count / total_count:.0%}" for arm, user_count in user_counts.items()]
    yield f"A rollout, evaluated as one model: {join_names(fractions)} of the users with a list."


def _describe_comparisons(run: Run) -> Iterator[str]:
    """Describe the comparisons in the primary metric. Those with built-in baselines share a sentence per model."""
    metadata = run.metadata
    rows = select_primary_rows(run, run.tables.comparisons)
    if len({row.model for row in rows}) > MAX_DESCRIBED_MODELS and not metadata.arms:
        rows = [row for row in rows if row.model == run.primary_model]

    builtin_baseline_rows = []
    for row in rows:
        if row.baseline in metadata.baselines and row.model not in metadata.baselines and not metadata.withheld:
            builtin_baseline_rows.append(row)
        else:
            yield _describe_comparison(run, row)
    for model_rows in group_rows(builtin_baseline_rows, lambda row: (row.model, row.objective)).values():
        yield _describe_builtin_baselines(run, model_rows)


def _describe_comparison(run: Run, row: ComparisonRow) -> str:
    values = format_compared_values(row)
    if row.model in run.metadata.withheld:
        return f"{row.model} gets no verdict against {row.baseline}: {values}."
    phrase = COMPARISON_PHRASES[classify_comparison(run, row)]
    return f"{row.model} {phrase} {row.baseline}: {values}{format_lift_suffix(row, '+.1%')}."


def _describe_builtin_baselines(run: Run, rows: list[ComparisonRow]) -> str:
    """Describe the `rows` of one model and objective. The baselines that it outperforms come last."""
    baselines_by_phrase: dict[str, list[str]] = {}
    for row in sorted(rows, key=lambda row: classify_comparison(run, row) is Finding.BETTER):
        finding = classify_comparison(run, row)
        is_decided = finding in (Finding.BETTER, Finding.WORSE)
        phrase = COMPARISON_PHRASES[finding] if is_decided else "is not significantly better than"
        baselines_by_phrase.setdefault(phrase, []).append(f"{row.baseline} ({format_number(row.baseline_value)})")
    clauses = "; it ".join(f"{phrase} {join_names(baselines)}" for phrase, baselines in baselines_by_phrase.items())
    first_row = rows[0]
    return f"{first_row.model}, with {format_metric_label(first_row)} {format_number(first_row.value)}, {clauses}."


def _describe_limitations(run: Run) -> Iterator[str]:
    """Describe what makes the metric values mean less than they seem to."""
    metadata = run.metadata
    yield from _describe_split_limitations(run)
    if metadata.among_candidates:
        yield (
            "These metrics are computed among candidates: ground truth items that were never retrieved are not counted."
        )
    if metadata.empty_objectives:
        prefix = "" if metadata.complete else "This run is incomplete: "
        is_weighted = any(objective in (metadata.weights or {}) for objective in metadata.empty_objectives)
        suffix = ", and added 0 to the score" if is_weighted else ""
        yield f"{prefix}{' and '.join(metadata.empty_objectives)} had no ground truth{suffix}."
    unscored_models = [
        row.model for row in run.tables.summary if row.metric == SCORE and row.model and not math.isfinite(row.value)
    ]
    if unscored_models:
        yield f"{' and '.join(unscored_models)}: the score is undefined, as a weighted objective has no value."


def _describe_split_limitations(run: Run) -> Iterator[str]:
    splits = run.metadata.splits
    leaked_fraction = max((split.counts["future_share"] or 0 for split in splits), default=0)
    if leaked_fraction:
        yield f"Data leakage: {leaked_fraction:.0%} of the test rows are older than the newest training row."
    for split in splits:
        tied_user_count = split.counts.get("users_cut_in_a_tie") or 0
        test_user_count = split.counts["test_users"] or 0
        if tied_user_count > LARGE_TIED_SPLIT_FRACTION * test_user_count:
            yield (
                f"For {tied_user_count:,} of {test_user_count:,} test users the split point falls between events with "
                "equal times, whose order was drawn at random. If a column gives their order, name it as `sequence` in "
                "`columns`."
            )


def _describe_withheld_tests(run: Run) -> list[str]:
    withheld = run.metadata.withheld
    sentences = []
    for reason, models in group_rows(withheld, withheld.get).items():
        if len(models) == len(run.models):
            sentences.append(f"No verdict: {reason}")
        else:
            sentences.append(f"No verdict on {join_names([quote_name(model) for model in models])}: {reason}")
    return sentences[:MAX_WITHHELD_REASONS]


def _describe_worse_majority_arm(run: Run) -> Iterator[str]:
    """Warn if another arm of a rollout outperforms the largest, which is the baseline of its comparisons."""
    for row in select_primary_rows(run, run.tables.comparisons):
        if row.model in run.metadata.arms and classify_comparison(run, row) is Finding.BETTER:
            yield f"{row.baseline} serves the most users, and is significantly worse than {row.model}."


def _select_described_models(run: Run) -> list[str | None]:
    """Return the models whose data the headline describes."""
    if len(run.user_models) <= MAX_DESCRIBED_MODELS:
        return run.models
    return select_primary_and_baseline(run)


def _describe_missing_lists(run: Run) -> Iterator[str]:
    names_by_percentage: dict[str, list[str]] = {}
    for model in _select_described_models(run):
        counts = run.quality_by_model[model]
        name = model or "The model"
        user_fraction = counts.get(QualityCounter.SHARE_WITHOUT_PREDICTIONS) or 0
        if user_fraction >= LARGE_UNSERVED_FRACTION:
            names_by_percentage.setdefault(f"{user_fraction:.1%}", []).append(quote_name(name))
        request_count = counts.get(QualityCounter.REQUESTS) or 1
        request_fraction = (counts.get(QualityCounter.REQUESTS_WITHOUT_LIST) or 0) / request_count
        if request_fraction >= LARGE_UNSERVED_FRACTION and model not in run.metadata.withheld:
            yield f"{name} has no list for {request_fraction:.1%} of the requests."
        if counts.get(QualityCounter.NO_ITEM_IN_COMMON):
            yield f"{name} has no item in common with the ground truth. If that is unexpected, check the ids."

    treatment = "score 0" if _are_unserved_users_scored(run) else "are excluded"
    for percentage, names in names_by_percentage.items():
        yield f"{join_names(names)} gave no list to {percentage} of the users, who {treatment}."


def _are_unserved_users_scored(run: Run) -> bool:
    """Return whether a user without a list counts as 0 in the primary metric. Some metrics skip such users."""
    metric_skips_them = any(
        coverage.metric == run.primary_metric and coverage.kind == "lists" and coverage.fraction < 1
        for coverage in run.metadata.coverage
    )
    return run.metadata.settings["convention"]["no_predictions"] == "zero" and not metric_skips_them
